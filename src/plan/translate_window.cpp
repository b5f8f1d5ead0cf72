#include <duckdb/execution/expression_executor.hpp>

#include <numeric>
#include "plan/row_labels.hpp"
#include "plan/translator.hpp"
#include "sql/folds.hpp"
#include "sql/time_windows.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundWindowExpression;
using duckdb::ExpressionType;
using duckdb::WindowBoundary;

constexpr Reach kUnbounded{Reach::Unit::kUnbounded};

std::optional<std::int64_t> constant_integer(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT) return std::nullopt;
  const duckdb::Value& value = expression.Cast<duckdb::BoundConstantExpression>().GetValue();
  if (value.IsNull() || value.type() != duckdb::LogicalType::BIGINT) return std::nullopt;
  return value.GetValue<std::int64_t>();
}

bool has_plain_frame(const BoundWindowExpression& function) {
  return function.WindowExclude() == duckdb::WindowExcludeMode::NO_OTHER && function.ArgOrders().empty();
}

bool ends_at_peers(const BoundWindowExpression& function) {
  return function.WindowEnd() == WindowBoundary::CURRENT_ROW_RANGE ||
         function.WindowEnd() == WindowBoundary::CURRENT_ROW_GROUPS;
}

bool frames_whole_partition(const BoundWindowExpression& function) {
  return function.WindowStart() == WindowBoundary::UNBOUNDED_PRECEDING &&
         (function.WindowEnd() == WindowBoundary::UNBOUNDED_FOLLOWING ||
          (ends_at_peers(function) && function.OrderBy().empty()));
}

bool is_partition_aggregate(const BoundWindowExpression& function, const Order& order) {
  return function.AggregateFunction() && has_plain_frame(function) && frames_whole_partition(function) &&
         (order.empty() || function.AggregateFunction()->GetOrderDependent() !=
                               duckdb::AggregateOrderDependent::ORDER_DEPENDENT);
}

/// The reach of `lag` or `lead`, which have no frame.
Reach offset_reach(const BoundWindowExpression& function, bool ahead) {
  const auto& arguments = function.GetChildren();
  const auto offset = arguments.size() > 1 ? constant_integer(*arguments[1]) : 1;
  if (!offset || *offset == INT64_MIN) return kUnbounded;
  const bool looks_ahead = (function.GetExpressionType() == ExpressionType::WINDOW_LEAD) == (*offset > 0);
  if (looks_ahead != ahead) return {};
  return function.IgnoreNulls() ? kUnbounded
                                : Reach{Reach::Unit::kRows, static_cast<std::uint64_t>(std::abs(*offset))};
}

void classify_fold(Call& call, const BoundWindowExpression& function, duckdb::ClientContext& context) {
  if (call.name == sql::kScanFunction) {
    call.callback =
        duckdb::ExpressionExecutor::EvaluateScalar(context, *function.GetChildren()[0]).ToString();
    call.arguments = {call.arguments[1]};
  } else if (!sql::built_in_fold(call.name)) {
    return;
  }
  call.method = Method::kFold;
  call.order.clear();
}

/// The last node under any computed columns, if it is an `Operation` that `fits`. Another function can join
/// it if that needs only `columns` which the window's input has.
template <class Operation, class Fits>
Operation* window_to_join(Node& top, const Columns& columns, ColumnId result, Fits fits) {
  const std::vector<Node*> path = path_under_computed_columns(top);
  auto* window = path.back()->as<Operation>();
  if (window == nullptr || !fits(*window) || !contains_all(path.back()->inputs[0]->columns, columns))
    return nullptr;
  for (Node* node : path) node->columns.push_back(result);
  return window;
}

}  // namespace

Relation Translator::window(duckdb::LogicalWindow& op) {
  Relation relation = translate(op.children[0]);
  if (!keeps_format_1_plan_ && !varies_by_row_ && only_labels_rows(op)) {
    RunningWindow labels{.only_labels = true};
    labels.calls.push_back(running_call(relation, op.expressions[0]->Cast<BoundWindowExpression>()).value());
    relation.columns.push_back(labels.calls[0].result);
    Builder::stack(relation.node, std::move(labels), {relation.columns.back()});
    return relation;
  }
  // Everything that the functions read is computed first, so that those over one window can share a node.
  std::vector<Window> windows;
  std::vector<WindowCall> calls;
  for (const Expr& expression : op.expressions) {
    const auto& function = expression->Cast<BoundWindowExpression>();
    compute(relation, function.GetChildren());
    Columns partition = compute(relation, function.Partitions());
    for (ColumnId& column : partition) column = build_.comparable(relation.node, column);
    windows.push_back({united({}, partition), compute(relation, function.OrderBy())});
    calls.push_back({&function});
  }
  // One changed row changes such an aggregate in every row of its partition, so no other window should keep
  // it.
  std::vector<std::size_t> turns(calls.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::stable_partition(turns, [&](std::size_t i) {
    const BoundWindowExpression& function = *calls[i].function;
    return !can_rebuild_ || sees_ties(function) || !is_partition_aggregate(function, windows[i].order);
  });
  for (const std::size_t i : turns) {
    if (!calls[i].result) calls[i].result = session_bound(relation, *calls[i].function, windows[i].partition);
    if (calls[i].result) continue;
    if (!sees_ties(*calls[i].function)) {
      calls[i].result = window_function(relation, *calls[i].function, windows[i]);
      continue;
    }
    std::vector<WindowCall*> together;
    for (std::size_t j = i; j < calls.size(); ++j) {
      if (sees_ties(*calls[j].function) && windows[j] == windows[i]) together.push_back(&calls[j]);
    }
    meet_ties_alike(relation, together, windows[i]);
  }
  for (const WindowCall& call : calls) relation.columns.push_back(call.result.value());
  return relation;
}

/// Nothing unless the function is one of the two that `session` calls. Those share a node.
std::optional<ColumnId> Translator::session_bound(Relation& input, const BoundWindowExpression& function,
                                                  const Columns& partition) {
  const auto& aggregate = function.AggregateFunction();
  if (!aggregate || (aggregate->GetName() != sql::kSessionStart && aggregate->GetName() != sql::kSessionEnd))
    return std::nullopt;
  if (aggregate->GetName() == sql::kSessionEnd) {
    const auto* sessions = input.node->as<Sessions>();
    return sessions != nullptr ? std::optional(sessions->end) : std::nullopt;
  }
  const ColumnId time = compute(input, *function.GetChildren()[0]);
  const ColumnId start = build_.add_column(function.GetReturnType(), "window_start");
  const ColumnId end = build_.add_column(function.GetReturnType(), "window_end");
  Builder::stack(input.node, Sessions{partition, time, sql::session_gap(*function.BindInfo()), start, end},
                 {start, end});
  return start;
}

ColumnId Translator::window_function(Relation& input, const BoundWindowExpression& function,
                                     const Window& given) {
  if (is_partition_aggregate(function, given.order)) return partition_aggregate(input, function, given);
  Window over = given;
  std::optional<Call> call = running_call(input, function);
  if (!call && can_rebuild_) call = as_running_call(input, function, over);
  const auto same_window = [&](const auto& known) {
    return known.partition == over.partition && known.order == over.order &&
           (known.ties.empty() || over.ties.empty() || known.ties == over.ties);
  };

  if (call) {
    const ColumnId result = call->result;
    auto* window = window_to_join<RunningWindow>(
        *input.node, united(columns_read(*call), columns_of(over.ties)), result,
        [&](const RunningWindow& known) {
          return same_window(known) && known.is_reversed == over.is_reversed && !known.only_labels;
        });
    if (window == nullptr) {
      Builder::stack(
          input.node,
          RunningWindow{.partition = over.partition, .order = over.order, .is_reversed = over.is_reversed},
          {result});
      window = input.node->as<RunningWindow>();
    }
    if (window->ties.empty()) window->ties = over.ties;
    window->calls.push_back(std::move(*call));
    return result;
  }

  const Reach behind = reach(input, function, false);
  const Reach ahead = reach(input, function, true);
  Expr bound = rebind(function, input);
  bound->Cast<BoundWindowExpression>().PartitionsMutable().clear();
  const ColumnId result = build_.add_column(function.GetReturnType());
  const auto counts_rows = [](const Reach& reach) { return reach.unit == Reach::Unit::kRows; };
  auto* window = window_to_join<FrameWindow>(
      *input.node, united(columns_in(*bound), columns_of(over.ties)), result, [&](const FrameWindow& known) {
        return same_window(known) &&
               (known.behind == behind || (counts_rows(known.behind) && counts_rows(behind))) &&
               (known.ahead == ahead || (counts_rows(known.ahead) && counts_rows(ahead)));
      });
  if (window == nullptr) {
    Builder::stack(input.node, FrameWindow{over.partition, over.order, behind, ahead}, {result});
    window = input.node->as<FrameWindow>();
  }
  if (window->ties.empty()) window->ties = over.ties;
  window->behind.count = std::max(window->behind.count, behind.count);
  window->ahead.count = std::max(window->ahead.count, ahead.count);
  window->functions.push_back(std::move(bound));
  window->results.push_back(result);
  return result;
}

Translator::WantedCall Translator::window_aggregate(Relation& input, const BoundWindowExpression& function) {
  duckdb::vector<Expr> arguments;
  for (const Expr& argument : function.GetChildren()) arguments.push_back(argument->Copy());
  const duckdb::BoundAggregateExpression aggregate(
      *function.AggregateFunction(), std::move(arguments),
      function.Filter() ? function.Filter()->Copy() : nullptr,
      function.BindInfo() ? function.BindInfo()->Copy() : nullptr,
      function.Distinct() ? duckdb::AggregateType::DISTINCT : duckdb::AggregateType::NON_DISTINCT);
  return aggregate_call(input, aggregate);
}

/// An aggregate over the whole partition is a `GROUP BY`, joined back to the rows.
ColumnId Translator::partition_aggregate(Relation& input, const BoundWindowExpression& function,
                                         const Window& over) {
  const Columns& partition = over.partition;
  const Order of_input = input.order;
  if (!over.ties.empty()) input.order = followed_by(over.order, over.ties);
  std::vector<WantedCall> calls;
  calls.push_back(window_aggregate(input, function));
  input.order = of_input;
  const ColumnId result = calls[0].call.result;

  const Columns originals = input.node->columns;
  Columns copies = originals;
  NodePtr groups = build_.fork(input.node, copies);
  const auto move = [&](ColumnId& column) { column = copies[position_of(originals, column)]; };
  Columns keys = partition;
  std::ranges::for_each(keys, move);
  for_each_column(calls[0].call, move);
  group(groups, keys, std::move(calls), false, {});

  std::vector<Expr> same_key;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    same_key.push_back(
        compare(ExpressionType::COMPARE_NOT_DISTINCT_FROM, build_.ref(partition[i]), build_.ref(keys[i])));
  }
  // A left join, though every row has a match, keeps it out of the reordering of the joins around it.
  input.node = Builder::join(JoinKind::kLeft, std::move(input.node), std::move(groups), std::move(same_key));
  return result;
}

std::optional<Call> Translator::running_call(Relation& input, const BoundWindowExpression& function) {
  if (!has_plain_frame(function) || function.Distinct()) return std::nullopt;
  const auto ranking = [&](const char* name, Method method) {
    return Call{.name = name, .method = method, .result = build_.add_column(function.GetReturnType())};
  };
  const ExpressionType type = function.GetExpressionType();
  if (type == ExpressionType::WINDOW_ROW_NUMBER) return ranking("row_number", Method::kRowNumber);
  if (type == ExpressionType::WINDOW_RANK) return ranking("rank", Method::kRank);
  if (type == ExpressionType::WINDOW_RANK_DENSE) return ranking("dense_rank", Method::kDenseRank);

  if (function.WindowStart() != WindowBoundary::UNBOUNDED_PRECEDING) return std::nullopt;
  if (function.WindowEnd() != WindowBoundary::CURRENT_ROW_ROWS && !ends_at_peers(function))
    return std::nullopt;
  Call call;
  if (type == ExpressionType::WINDOW_FIRST_VALUE || type == ExpressionType::WINDOW_LAST_VALUE) {
    call = type == ExpressionType::WINDOW_FIRST_VALUE ? ranking("first_value", Method::kFirst)
                                                      : ranking("last_value", Method::kLast);
    call.arguments = compute(input, function.GetChildren());
    if (function.IgnoreNulls()) require(input.node, call, is_not_null(build_.ref(call.arguments[0])));
  } else if (function.AggregateFunction()) {
    call = window_aggregate(input, function).call;
    classify_fold(call, function, build_.context());
    const bool by_value =
        call.name.find("min") != std::string::npos || call.name.find("max") != std::string::npos;
    if (call.method == Method::kHolistic || (call.method == Method::kExtreme && !by_value))
      return std::nullopt;
    // Of rows with one value, the first in the window's order wins, whatever order the input had.
    if (call.method == Method::kExtreme) call.order.resize(1);
  } else {
    return std::nullopt;
  }
  call.takes_peers = ends_at_peers(function);
  return call;
}

/// For a frame that ends with its partition. Most are a running call from that end, for which `over` is
/// turned round.
std::optional<Call> Translator::as_running_call(Relation& input, const BoundWindowExpression& function,
                                                Window& over) {
  using enum WindowBoundary;
  if (function.WindowEnd() != UNBOUNDED_FOLLOWING) return std::nullopt;
  const ExpressionType type = function.GetExpressionType();
  const bool takes_first = type == ExpressionType::WINDOW_FIRST_VALUE;
  const bool takes_value = takes_first || type == ExpressionType::WINDOW_LAST_VALUE;
  const bool takes_an_end =
      takes_value && function.WindowStart() == UNBOUNDED_PRECEDING && !function.IgnoreNulls();
  const bool turns = !(takes_an_end && takes_first);
  const Expr copy = function.Copy();
  auto& running = copy->Cast<BoundWindowExpression>();
  running.WindowEndMutable() = takes_an_end ? CURRENT_ROW_ROWS : function.WindowStart();
  running.WindowStartMutable() = UNBOUNDED_PRECEDING;
  if (takes_value && turns)
    running.SetExpressionTypeUnsafe(takes_first ? ExpressionType::WINDOW_LAST_VALUE
                                                : ExpressionType::WINDOW_FIRST_VALUE);
  std::optional<Call> call = running_call(input, running);
  // The others can tell in which direction they met the rows.
  if (!call ||
      !(takes_value || call->method == Method::kLinear || call->name == "min" || call->name == "max"))
    return std::nullopt;
  if (!turns) return call;
  over.is_reversed = true;
  for (Order* order : {&over.order, &over.ties}) {
    for (SortKey& key : *order) key = key.reversed();
  }
  return call;
}

Reach Translator::reach(Relation& input, const BoundWindowExpression& function, bool ahead) {
  const ExpressionType type = function.GetExpressionType();
  const bool offsets = type == ExpressionType::WINDOW_LAG || type == ExpressionType::WINDOW_LEAD;
  if (offsets && function.ArgOrders().empty()) return offset_reach(function, ahead);
  if (!has_frame(function)) return kUnbounded;

  const WindowBoundary boundary = ahead ? function.WindowEnd() : function.WindowStart();
  const Expr& amount = ahead ? function.EndExpr() : function.StartExpr();
  const auto counted = [&](Reach::Unit unit, bool outwards) {
    const auto count = constant_integer(*amount);
    if (!count || *count < 0) return kUnbounded;
    return Reach{unit, outwards ? static_cast<std::uint64_t>(*count) : 0};
  };
  switch (boundary) {
    case WindowBoundary::CURRENT_ROW_ROWS:
      return {};
    case WindowBoundary::CURRENT_ROW_RANGE:
    case WindowBoundary::CURRENT_ROW_GROUPS:
      return {Reach::Unit::kGroups};
    case WindowBoundary::EXPR_PRECEDING_ROWS:
    case WindowBoundary::EXPR_FOLLOWING_ROWS:
      return counted(Reach::Unit::kRows, ahead == (boundary == WindowBoundary::EXPR_FOLLOWING_ROWS));
    case WindowBoundary::EXPR_PRECEDING_GROUPS:
    case WindowBoundary::EXPR_FOLLOWING_GROUPS:
      return counted(Reach::Unit::kGroups, ahead == (boundary == WindowBoundary::EXPR_FOLLOWING_GROUPS));
    case WindowBoundary::EXPR_PRECEDING_RANGE:
    case WindowBoundary::EXPR_FOLLOWING_RANGE: {
      const duckdb::Expression& key = *function.OrderBy()[0].expression;
      if (amount->GetReturnType() != key.GetReturnType() ||
          !monotone_base(*amount).Equals(monotone_base(key)))
        return kUnbounded;
      if (ahead != (boundary == WindowBoundary::EXPR_FOLLOWING_RANGE)) return {Reach::Unit::kGroups};
      return {Reach::Unit::kRange, 0, compute(input, *amount)};
    }
    default:
      return kUnbounded;
  }
}

}  // namespace deltaic::plan
