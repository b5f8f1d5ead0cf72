#include "plan/lift.hpp"

#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_join.hpp>

#include "plan/clock.hpp"
#include "plan/inner_joins.hpp"
#include "plan/join_pairs.hpp"
#include "plan/lift_expression.hpp"
#include "plan/moving_bounds.hpp"

namespace deltaic::plan {
namespace {

using duckdb::Expression;
using duckdb::ExpressionType;

/// Whether a join's condition has its calls only in parts that read one side, and that each pair evaluates.
bool keeps_to_sides(const Expression& condition,
                    const std::function<bool(const Expression&)>& reads_one_side) {
  if (!needs_lifting(condition) || reads_one_side(condition)) return true;
  const ExpressionType type = condition.GetExpressionType();
  bool holds = as_comparison(condition) || type == ExpressionType::COMPARE_BETWEEN ||
               type == ExpressionType::CONJUNCTION_AND || type == ExpressionType::CONJUNCTION_OR;
  duckdb::ExpressionIterator::EnumerateChildren(
      condition, [&](const Expression& part) { holds = holds && keeps_to_sides(part, reads_one_side); });
  return holds;
}

std::vector<Expr> take_if(std::vector<Expr>& conditions,
                          const std::function<bool(const Expression&)>& wanted) {
  std::vector<Expr> taken;
  for (Expr& condition : conditions) {
    if (wanted(*condition)) taken.push_back(std::move(condition));
  }
  std::erase(conditions, nullptr);
  return taken;
}

class Lifter {
 public:
  explicit Lifter(Builder& build) : build_(build) {}

  void visit(NodePtr& node) {
    if (node->as<Filter>() != nullptr) return visit_filter(node);
    if (node->as<Join>() != nullptr) return visit_join(node);
    for (NodePtr& input : node->inputs) visit(input);
    if (auto* extend = node->as<Extend>()) {
      for (auto& variant : extend->variants) {
        for (Expr& value : variant) lift_expression(build_, node->inputs[0], value);
      }
    } else if (auto* window = node->as<FrameWindow>()) {
      for (Expr& function : window->functions) lift_expression(build_, node->inputs[0], function);
    }
  }

 private:
  /// DuckDB has left these where they were written. A test of the clock keeps less below a join, and a key
  /// must reach its join. Any other call of a function is spared the rows that the join leaves out.
  static bool should_sink(const Expression& condition) {
    const auto comparison = as_comparison(condition);
    const bool is_key = comparison && comparison->is_equality() && !columns_in(*comparison->left).empty() &&
                        !columns_in(*comparison->right).empty();
    return has_user_call(condition) ? is_key : has_clock_call(condition);
  }

  void visit_filter(NodePtr& node) {
    auto& conditions = node->as<Filter>()->conditions;
    std::vector<Expr> lifted = take_if(conditions, needs_lifting);
    Node& below = *node->inputs[0];
    if (is_inner_join(below)) {
      std::ranges::move(take_if(lifted, should_sink), std::back_inserter(below.as<Join>()->conditions));
    } else if (below.as<Join>() != nullptr && below.as<Join>()->kind != JoinKind::kFull) {
      const auto reads_left = [&](const Expression& condition) {
        return should_sink(condition) && contains_all(below.inputs[0]->columns, columns_in(condition));
      };
      for (Expr& condition : take_if(lifted, reads_left))
        Builder::filter(below.inputs[0], std::move(condition));
    }
    visit(node->inputs[0]);
    if (conditions.empty()) node = std::move(node->inputs[0]);
    filter(node, std::move(lifted));
  }

  /// Each threshold keeps the rows that have passed the earlier ones, and few rows are recent.
  void filter(NodePtr& node, std::vector<Expr> conditions) {
    std::ranges::stable_sort(conditions, {}, [&](const Expr& condition) {
      const auto test = as_clock_test(build_, *condition);
      return std::tuple(has_user_call(*condition), !test, test && !Comparison{test->type}.left_is_greater());
    });
    for (Expr& condition : conditions) lift_filter(build_, node, std::move(condition));
  }

  static NodePtr* side_with(Node& join, const Expression& expression) {
    const auto found = std::ranges::find_if(join.inputs, [&](const NodePtr& input) {
      return contains_all(input->columns, columns_in(expression));
    });
    return found != join.inputs.end() ? &*found : nullptr;
  }

  /// Whether a condition of a join that is not inner can be lifted only from the pairs, or costs less there.
  bool needs_pairs(Node& join, const Expression& condition) const {
    const auto reads_one_side = [&](const Expression& part) { return side_with(join, part) != nullptr; };
    const auto crosses_in_pairs = [&](const Expression& part) {
      return has_clock_call(part) && !reads_one_side(part) && has_only_crossings(build_, part);
    };
    return !keeps_to_sides(condition, reads_one_side) || any_part(condition, crosses_in_pairs);
  }

  /// Takes the tests of the clock from the inner joins at `node`. A key further up may link what they read.
  static void gather_clock_tests(Node& node, std::vector<Expr>& tests) {
    if (!is_among_inner_joins(node)) return;
    const auto is_test = [](const Expression& condition) {
      return has_clock_call(condition) && !has_user_call(condition);
    };
    auto& own = is_inner_join(node) ? node.as<Join>()->conditions : node.as<Filter>()->conditions;
    std::ranges::move(take_if(own, is_test), std::back_inserter(tests));
    for (const NodePtr& input : node.inputs) gather_clock_tests(*input, tests);
  }

  /// The input that a condition can filter instead, if any. A test of the clock stays above the key that
  /// links what it reads.
  static NodePtr* side_to_filter(Node& join, const Expression& condition) {
    NodePtr* side = side_with(join, condition);
    if (side == nullptr) return nullptr;
    if (!is_inner_join(join))
      return side == &join.inputs[1] && join.as<Join>()->kind != JoinKind::kFull ? side : nullptr;
    const Columns read = columns_in(condition);
    const bool needs_key = has_clock_call(condition) && is_among_inner_joins(**side) &&
                           are_linked(join, read) && !are_linked(**side, read);
    return needs_key ? nullptr : side;
  }

  void visit_join(NodePtr& node) {
    std::vector<Expr>& conditions = node->as<Join>()->conditions;
    const bool is_inner = is_inner_join(*node);
    if (is_inner) {
      for (const NodePtr& input : node->inputs) gather_clock_tests(*input, conditions);
    }
    for (Expr& condition : take_if(conditions, needs_lifting)) {
      NodePtr* side = side_to_filter(*node, *condition);
      side != nullptr ? Builder::filter(*side, std::move(condition))
                      : conditions.push_back(std::move(condition));
    }
    std::vector<Expr> moving;
    for (const std::size_t place : choose_moving_bounds(build_, *node))
      moving.push_back(std::move(conditions[place]));
    std::erase(conditions, nullptr);
    for (NodePtr& input : node->inputs) visit(input);

    const auto in_pairs = [&](const Expr& condition) { return needs_pairs(*node, *condition); };
    if (!is_inner && std::ranges::any_of(conditions, in_pairs)) {
      std::ranges::move(moving, std::back_inserter(conditions));
      return visit_join(separate_pairs(build_, node));
    }
    lift_moving_bounds(build_, *node, moving);
    // What else compares the two sides may have to help find the pairs.
    std::vector<Expr> above = take_if(conditions, [&](const Expression& condition) {
      return is_inner && needs_lifting(condition) &&
             (!as_comparison_across(condition, node->inputs[0]->columns, node->inputs[1]->columns) ||
              (has_clock_call(condition) && has_only_crossings(build_, condition)));
    });
    const std::function<void(Expr&)> lift_to_sides = [&](Expr& part) {
      if (NodePtr* side = side_with(*node, *part)) return lift_expression(build_, *side, part);
      duckdb::ExpressionIterator::EnumerateChildren(*part, lift_to_sides);
    };
    for (Expr& condition : conditions) {
      if (needs_lifting(*condition)) lift_to_sides(condition);
    }
    filter(node, std::move(above));
  }

  Builder& build_;
};

}  // namespace

bool can_lift_from(duckdb::LogicalOperator& op, bool is_plain_view) {
  bool can = true;
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](Expr* root) {
    can = can && !any_part(**root, [](const Expression& part) {
            return part.GetExpressionType() == ExpressionType::OPERATOR_TRY && needs_lifting(part);
          });
  });
  const auto* join = dynamic_cast<duckdb::LogicalJoin*>(&op);
  if (join == nullptr) return can;
  if (op.type != duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN &&
      (is_plain_view || join->join_type == duckdb::JoinType::INNER))
    return can;
  const auto reads_one_side = [&](const Expression& expression) {
    return std::ranges::any_of(op.children, [&](const auto& side) {
      const auto own = side->GetColumnBindings();
      return !any_part(expression, [&](const Expression& part) {
        return as_column(part) &&
               std::ranges::count(own, part.Cast<duckdb::BoundColumnRefExpression>().Binding()) == 0;
      });
    });
  };
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      op, [&](Expr* root) { can = can && keeps_to_sides(**root, reads_one_side); });
  return can;
}

void lift_calls(Builder& build) {
  inline_clock_columns(build);
  Lifter lifter(build);
  // A subplan stands after those that it reads, and a visit may add some.
  auto& shared = build.plan().shared;
  for (const auto& subplan : std::vector(shared)) {
    const auto known = std::ssize(shared);
    lifter.visit(subplan->root);
    std::rotate(std::ranges::find(shared, subplan), shared.begin() + known, shared.end());
  }
  lifter.visit(build.plan().root);
}

}  // namespace deltaic::plan
