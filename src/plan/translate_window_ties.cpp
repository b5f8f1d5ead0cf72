#include <span>

#include "plan/properties.hpp"
#include "plan/translator.hpp"
#include "sql/folds.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundWindowExpression;
using duckdb::ExpressionType;
using duckdb::WindowBoundary;

/// Whether a row's result depends on its place among the rows that it ties with.
bool shows_place(const BoundWindowExpression& function) {
  using enum WindowBoundary;
  const auto counts_rows = [](WindowBoundary bound) {
    return bound == CURRENT_ROW_ROWS || bound == EXPR_PRECEDING_ROWS || bound == EXPR_FOLLOWING_ROWS;
  };
  const ExpressionType type = function.GetExpressionType();
  return type == ExpressionType::WINDOW_LAG || type == ExpressionType::WINDOW_LEAD ||
         type == ExpressionType::WINDOW_NTILE || type == ExpressionType::WINDOW_ROW_NUMBER ||
         ((has_frame(function) || !function.ArgOrders().empty()) &&
          (counts_rows(function.WindowStart()) || counts_rows(function.WindowEnd())));
}

/// One node agrees with itself on ties. The node that numbers them is then pruned.
void drop_number_if_in_one_node(Node& top, std::size_t functions) {
  Node& last = *path_under_computed_columns(top).back();
  if (auto* running = last.as<RunningWindow>(); running != nullptr && running->calls.size() == functions)
    running->order.pop_back();
  if (auto* framed = last.as<FrameWindow>(); framed != nullptr && framed->functions.size() == functions)
    framed->order.pop_back();
}

}  // namespace

bool sees_ties(const BoundWindowExpression& function) {
  if (shows_place(function)) return true;
  if (!function.AggregateFunction()) return has_frame(function);
  const std::string name =
      duckdb::StringUtil::Lower(function.AggregateFunction()->GetName().GetIdentifierName());
  return !function.Distinct() && (shows_row_order(name) || name == "any_value" ||
                                  name == sql::kScanFunction || sql::built_in_fold(name));
}

/// The columns in which two rows are equal if nothing that the window says tells them apart.
Columns Translator::tie_keys(Relation& input, const Window& window) {
  Columns keys = window.partition;
  for (const SortKey& key : followed_by(window.order, window.ties))
    keys = united(std::move(keys), {build_.comparable(input.node, key.column)});
  return keys;
}

/// Functions over one window must meet tied rows in one order, but each node would break ties by the columns
/// that it happens to have. So ties go first by the values whose order some function shows. That is enough
/// unless several functions show each row's place, and for those the rows that still tie are numbered.
void Translator::meet_ties_alike(Relation& input, std::vector<WindowCall*> calls, Window window) {
  const auto by_value =
      std::ranges::stable_partition(calls, [](WindowCall* call) { return shows_place(*call->function); });
  const std::span by_place(calls.begin(), by_value.begin());
  // Without an order of their own, they meet the rows as the input had them.
  if (window.order.empty() || has_row_order_) window.ties = input.order;
  const Columns keys = tie_keys(input, window);
  const bool can_disagree = calls.size() > 1 && !is_unique_on(*input.node, keys);
  if (can_disagree) {
    Columns shown;
    for (const WindowCall* call : by_value)
      shown = united(std::move(shown), columns_shown(input, *call->function));
    for (const ColumnId column : shown) window.ties.push_back({column});
  }

  const bool is_numbered = can_disagree && by_place.size() > 1;
  Window numbered = window;
  if (is_numbered) {
    const ColumnId number = build_.add_column(duckdb::LogicalType::BIGINT);
    RunningWindow numbering{tie_keys(input, window), {}};
    numbering.calls.push_back({.name = "row_number", .method = Method::kRowNumber, .result = number});
    Builder::stack(input.node, std::move(numbering), {number});
    numbered.ties.push_back({number});
  }
  const Window untied{window.partition, followed_by(numbered.order, numbered.ties)};
  const auto is_untied = [](const WindowCall* call) { return ignores_ties(*call->function); };
  for (WindowCall* call : by_place)
    call->result = window_function(input, *call->function, is_untied(call) ? untied : numbered);
  if (is_numbered && std::ranges::all_of(by_place, is_untied))
    drop_number_if_in_one_node(*input.node, by_place.size());
  for (WindowCall* call : by_value) call->result = window_function(input, *call->function, window);
}

/// What a function reads of the rows in its frame.
Columns Translator::columns_shown(Relation& input, const BoundWindowExpression& function) {
  Columns columns;
  for (const Expr& argument : function.GetChildren()) {
    if (!argument->IsFoldable()) columns.push_back(compute(input, *argument));
  }
  if (function.Filter()) columns.push_back(compute(input, *function.Filter()));
  return united(std::move(columns), columns_of(compute(input, function.ArgOrders())));
}

}  // namespace deltaic::plan
