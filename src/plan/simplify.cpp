#include "plan/simplify.hpp"

#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "plan/clock.hpp"
#include "plan/inner_joins.hpp"
#include "plan/lift_expression.hpp"
#include "plan/properties.hpp"

namespace deltaic::plan {
namespace {

struct RowLimit {
  ColumnId column;
  std::uint64_t rows;
  /// Whether all of the first `rows` rows meet the condition.
  bool exact;
};

std::optional<RowLimit> as_row_limit(const duckdb::Expression& condition) {
  auto comparison = as_comparison(condition);
  if (comparison && !as_column(*comparison->left)) comparison = comparison->flipped();
  if (!comparison || comparison->right->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT)
    return std::nullopt;
  const auto column = as_column(*comparison->left);
  const duckdb::Value& value = comparison->right->Cast<duckdb::BoundConstantExpression>().GetValue();
  if (!column || value.IsNull() || value.type() != duckdb::LogicalType::BIGINT) return std::nullopt;
  const auto bound = value.GetValue<std::int64_t>();
  if (bound < 1 || !(comparison->is_equality() || comparison->flipped().left_is_greater()))
    return std::nullopt;
  return RowLimit{*column, static_cast<std::uint64_t>(comparison->is_strict() ? bound - 1 : bound),
                  !comparison->is_equality() || bound == 1};
}

/// Whether these columns have the same values in the node as in its input, however often.
bool keeps_values(const Node& node, const Columns& columns) {
  if (const auto* top = node.as<TopN>())
    return top->offset == 0 && top->limit > 0 && contains_all(top->partition, columns);
  return (node.as<Extend>() != nullptr || node.as<Distinct>() != nullptr ||
          node.as<RunningWindow>() != nullptr) &&
         contains_all(node.inputs[0]->columns, columns);
}

/// Whether just one of the conditions that read both sides is no key, and that is an inequality. With a key,
/// one that reads the clock costs less in the pairs.
bool has_sole_inequality(const std::vector<const duckdb::Expression*>& conditions, const Node& join) {
  std::vector<const duckdb::Expression*> others;
  bool has_key = false;
  for (const duckdb::Expression* condition : conditions) {
    if (has_user_call(*condition)) return false;
    const auto is_enough = [&](const NodePtr& side) {
      return contains_all(side->columns, columns_in(*condition));
    };
    if (std::ranges::any_of(join.inputs, is_enough)) continue;
    const auto test = as_comparison_across(*condition, join.inputs[0]->columns, join.inputs[1]->columns);
    if (!test || (!test->is_equality() && !test->is_inequality())) return false;
    if (test->is_inequality()) others.push_back(condition);
    has_key |= test->is_equality();
  }
  return others.size() == 1 && !(has_key && has_clock_call(*others[0]));
}

}  // namespace

void recognize_top_n(NodePtr& node, bool with_ties) {
  auto* filter = node->as<Filter>();
  if (filter == nullptr) return;
  Node* below = node->inputs[0].get();
  while (below->as<Extend>() != nullptr || below->as<Filter>() != nullptr) below = below->inputs[0].get();
  const auto* window = below->as<RunningWindow>();
  if (window == nullptr || (!with_ties && std::ranges::any_of(window->calls, &Call::takes_peers))) return;

  std::erase_if(filter->conditions, [&](const Expr& condition) {
    const auto limit = as_row_limit(*condition);
    const auto numbers_rows = [&](const Call& call) {
      return call.method == (with_ties ? Method::kRank : Method::kRowNumber) && call.result == limit->column;
    };
    if (!limit || std::ranges::none_of(window->calls, numbers_rows)) return false;
    NodePtr& input = below->inputs[0];
    auto top = std::make_unique<Node>(
        Node{TopN{window->partition, window->order, limit->rows, 0, with_ties}, {}, input->columns});
    top->inputs.push_back(std::move(input));
    input = std::move(top);
    return limit->exact;
  });
  if (filter->conditions.empty()) node = std::move(node->inputs[0]);
}

void push_down_semi_join(NodePtr& node) {
  const auto* join = node->as<Join>();
  if (join == nullptr || join->kind != JoinKind::kSemi || join->conditions.empty()) return;
  Columns read;
  for (const Expr& condition : join->conditions) {
    // Anything more could fail on a row that the inner join would have left out.
    const auto comparison = as_comparison(*condition);
    if (!comparison || !comparison->is_equality() || !as_column(*comparison->left) ||
        !as_column(*comparison->right))
      return;
    read = united(std::move(read), only(columns_in(*condition), node->inputs[0]->columns));
  }
  NodePtr* target = nullptr;
  for (Node* at = node->inputs[0].get();;) {
    while (at->as<Filter>() != nullptr) at = at->inputs[0].get();
    if (at->as<Join>() == nullptr || at->as<Join>()->kind != JoinKind::kInner) break;
    const auto input = std::ranges::find_if(
        at->inputs, [&](const NodePtr& side) { return contains_all(side->columns, read); });
    if (input == at->inputs.end()) break;
    target = &*input;
    at = target->get();
  }
  if (target == nullptr) return;
  NodePtr semi = std::move(node);
  node = std::exchange(semi->inputs[0], std::move(*target));
  semi->columns = semi->inputs[0]->columns;
  *target = std::move(semi);
}

void drop_needless_pairs(NodePtr& node) {
  const auto* asking = node->as<Join>();
  if (asking == nullptr || !gives_left_only(asking->kind)) return;
  Columns asked;
  for (const Expr& condition : asking->conditions)
    asked = united(std::move(asked), only(columns_in(*condition), node->inputs[1]->columns));
  NodePtr* top = &node->inputs[1];
  while (keeps_values(**top, asked)) top = &(*top)->inputs[0];
  if (asked.empty() || !is_among_inner_joins(**top)) return;

  std::vector<const duckdb::Expression*> tests;
  Node* pairs = top->get();
  for (;; pairs = pairs->inputs[0].get()) {
    const auto* filter = pairs->as<Filter>();
    for (const Expr& condition : filter != nullptr ? filter->conditions : pairs->as<Join>()->conditions)
      tests.push_back(condition.get());
    if (filter == nullptr) break;
  }
  const std::size_t side = contains_all(pairs->inputs[0]->columns, asked) ? 0 : 1;
  NodePtr& values = pairs->inputs[side];
  NodePtr& rows = pairs->inputs[1 - side];
  if (!contains_all(values->columns, asked) || !has_sole_inequality(tests, *pairs) ||
      !are_linked(*values, values->columns) || !are_linked(*rows, rows->columns))
    return;
  std::vector<Expr> conditions;
  for (const duckdb::Expression* test : tests) {
    if (contains_all(values->columns, columns_in(*test))) {
      Builder::filter(values, test->Copy());
    } else if (contains_all(rows->columns, columns_in(*test))) {
      Builder::filter(rows, test->Copy());
    } else {
      conditions.push_back(test->Copy());
    }
  }
  node->inputs[1] = Builder::join(JoinKind::kSemi, std::move(values), std::move(rows), std::move(conditions));
}

void drop_needless_distinct(NodePtr& node) {
  const auto* distinct = node->as<Distinct>();
  if (distinct != nullptr && is_unique_on(*node->inputs[0], distinct->keys))
    node = std::move(node->inputs[0]);
}

}  // namespace deltaic::plan
