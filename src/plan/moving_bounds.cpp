#include "plan/moving_bounds.hpp"

#include "plan/clock.hpp"
#include "plan/inner_joins.hpp"
#include "plan/lift_expression.hpp"

namespace deltaic::plan {
namespace {

using duckdb::Expression;
using duckdb::ExpressionType;

/// A value of one input, on the left, against a bound of the other.
struct MovingTest : Comparison {
  std::size_t moving_input = 0;
};

std::optional<MovingTest> as_moving_test(const Node& join, const Expression& condition) {
  const auto test = as_comparison_across(condition, join.inputs[0]->columns, join.inputs[1]->columns);
  if (!test || (!test->is_inequality() && test->type != ExpressionType::COMPARE_EQUAL) ||
      columns_in(*test->left).empty() || columns_in(*test->right).empty() ||
      has_clock_call(*test->left) == has_clock_call(*test->right))
    return std::nullopt;
  return has_clock_call(*test->right) ? MovingTest{*test, 1} : MovingTest{test->flipped(), 0};
}

/// A join that counts the matches of a row needs them all again when its bound moves. With a single
/// inequality, it can ask for one extreme value instead.
bool lets_bound_move(const Join& join, const MovingTest& test) {
  if (join.kind == JoinKind::kInner || test.is_equality()) return true;
  if (join.kind == JoinKind::kFull) return false;
  return test.moving_input == 1 ||
         (join.conditions.size() == 1 && join.kind != JoinKind::kLeft && join.kind != JoinKind::kSingle);
}

/// Has `change` add columns to the part of the inner joins at `node` that has these columns. It leaves out
/// parts that nothing links to those, since such a product must stay open to another order.
void at_linked_part(NodePtr& node, const Columns& columns, const std::function<void(NodePtr&)>& change) {
  const auto input = std::ranges::find_if(
      node->inputs, [&](const NodePtr& each) { return contains_all(each->columns, columns); });
  if (!is_among_inner_joins(*node) || input == node->inputs.end() || are_linked(*node, node->columns))
    return change(node);
  at_linked_part(*input, columns, change);
  node->columns = united(node->columns, (*input)->columns);
}

}  // namespace

std::vector<std::size_t> choose_moving_bounds(const Builder& build, const Node& join) {
  const std::vector<Expr>& conditions = join.as<Join>()->conditions;
  std::vector<std::size_t> chosen;
  std::optional<MovingTest> first;
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    const auto test = as_moving_test(join, *conditions[i]);
    if (!test || !lets_bound_move(*join.as<Join>(), *test) || are_linked(join, columns_in(*conditions[i])) ||
        !has_only_searches(build, *conditions[i]))
      continue;
    if (test->is_equality()) return {i};
    if (!first || (chosen.size() == 1 && test->left->Equals(*first->left) &&
                   test->left_is_greater() != first->left_is_greater()))
      chosen.push_back(i);
    if (!first) first = test;
  }
  return chosen;
}

void lift_moving_bounds(Builder& build, Node& join, const std::vector<Expr>& conditions) {
  if (conditions.empty()) return;
  std::vector<MovingTest> tests;
  for (const Expr& condition : conditions) tests.push_back(as_moving_test(join, *condition).value());
  const MovingTest& first = tests[0];
  ColumnId value = 0;
  std::shared_ptr<SharedPlan> fixed;
  const bool needs_only_extreme =
      gives_left_only(join.as<Join>()->kind) && first.moving_input == 0 && !first.is_equality();
  const auto share_values = [&](NodePtr& rows) {
    Expr computed = first.left->Copy();
    lift_expression(build, rows, computed);
    value = build.compute(rows, std::move(computed));
    Columns none;
    if (needs_only_extreme) {
      std::vector<Call> calls;
      value = calls.emplace_back(build.extreme(value, first.left_is_greater())).result;
      build.group(rows, none, std::move(calls), false);
    }
    fixed = build.fork(rows, none)->as<Shared>()->plan;
  };
  NodePtr& fixed_side = join.inputs[1 - first.moving_input];
  needs_only_extreme ? share_values(fixed_side)
                     : at_linked_part(fixed_side, columns_in(*first.left), share_values);
  for (const MovingTest& test : tests) {
    at_linked_part(join.inputs[test.moving_input], columns_in(*test.right), [&](NodePtr& rows) {
      const auto nearest = [&](ExpressionType type) {
        const ColumnId found = lift_bound(build, rows, *compare(type, build.ref(value), test.right->Copy()),
                                          [&] { return build.read(fixed, {value}); });
        build.plan().columns[found].is_moving = true;
        return build.ref(found);
      };
      constexpr auto kAtLeast = ExpressionType::COMPARE_GREATERTHANOREQUALTO;
      constexpr auto kAtMost = ExpressionType::COMPARE_LESSTHANOREQUALTO;
      Expr bound = nearest(test.is_equality() ? kAtLeast : test.type);
      if (test.is_equality()) {
        Expr is_met = compare(test.type, bound->Copy(), nearest(kAtMost));
        bound =
            build.ref(build.compute(rows, choose(std::move(is_met), std::move(bound), build.null(value))));
      }
      const ExpressionType type = test.is_equality()       ? test.type
                                  : test.left_is_greater() ? kAtLeast
                                                           : kAtMost;
      join.as<Join>()->conditions.push_back(compare(type, build.ref(value), std::move(bound)));
    });
  }
}

}  // namespace deltaic::plan
