#include "plan/lift.hpp"

#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_join.hpp>

#include "plan/clock.hpp"
#include "plan/crossing.hpp"
#include "plan/inner_joins.hpp"
#include "plan/join_pairs.hpp"
#include "plan/properties.hpp"
#include "plan/volatility.hpp"

namespace deltaic::plan {
namespace {

using duckdb::Expression;
using duckdb::ExpressionType;

bool has_user_call(const Expression& expression) {
  return any_part(expression,
                  [](const Expression& part) { return sql::function_called_by(part) != nullptr; });
}

bool needs_lifting(const Expression& expression) {
  return has_clock_call(expression) || has_user_call(expression);
}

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

/// An equality is two inequalities.
std::vector<ExpressionType> bounds_of(ExpressionType type) {
  if (type != ExpressionType::COMPARE_EQUAL && type != ExpressionType::COMPARE_NOTEQUAL) return {type};
  return {ExpressionType::COMPARE_GREATERTHANOREQUALTO, ExpressionType::COMPARE_LESSTHANOREQUALTO};
}

/// For `IS [NOT] DISTINCT FROM` a clock value that is never NULL, the same with `=`. Otherwise null.
Expr as_equality_with_clock(const Expression& condition) {
  const auto test = as_comparison(condition);
  if (!test ||
      (test->type != ExpressionType::COMPARE_DISTINCT_FROM &&
       test->type != ExpressionType::COMPARE_NOT_DISTINCT_FROM) ||
      (!is_never_null(*test->left) && !is_never_null(*test->right)))
    return nullptr;
  return compare(ExpressionType::COMPARE_EQUAL, test->left->Copy(), test->right->Copy());
}

bool is_crossing(const Builder& build, const Expression& condition) {
  const auto test = as_comparison(condition);
  return test &&
         crosses_once(build, *compare(bounds_of(test->type)[0], test->left->Copy(), test->right->Copy()));
}

/// Whether a comparison, in each of its cases, costs only the rows that cross.
bool has_only_crossings(const Builder& build, const Expression& test, int choices = 0) {
  constexpr int kMostChoices = 4;
  if (!as_comparison(test)) return false;
  if (!has_clock_call(test) || is_clock_value(test)) return true;
  const auto cases = as_cases(build, test);
  if (!cases) return as_clock_test(build, test) || is_crossing(build, test);
  return choices < kMostChoices && has_only_crossings(build, *cases->then, choices + 1) &&
         has_only_crossings(build, *cases->otherwise, choices + 1);
}

/// Lifts the calls of expressions over the rows of one node, by putting nodes on top of that.
class Lifting {
 public:
  Lifting(Builder& build, NodePtr& rows) : build_(build), rows_(rows) {}

  /// Absent, or a column that is true in the rows for which an expression is reached. A function is called
  /// for no others, and nothing may fail on them.
  using Guard = std::optional<ColumnId>;

  void lift(Expr& expression, Guard guard = {}) {
    if (!needs_lifting(*expression)) return;
    if (is_clock_value(*expression)) {
      expression = build_.ref(join_clock(*expression, true));
    } else if (auto test = as_clock_test(build_, *expression); test && is_never_null(*test->clock)) {
      expression = mark(*test, guard);
    } else if (!test && has_clock_call(*expression) && has_only_crossings(build_, *expression)) {
      lift_cases(expression, guard);
    } else if (Expr equals = as_equality_with_clock(*expression)) {
      const bool is_distinct = expression->GetExpressionType() == ExpressionType::COMPARE_DISTINCT_FROM;
      lift(equals, guard);
      expression = is_distinct ? is_not_true(*equals) : negation(is_not_true(*equals));
    } else {
      lift_parts(expression, guard);
    }
    if (sql::function_called_by(*expression)) expression = build_.ref(call(*expression, guard));
  }

  void filter(Expr condition) {
    if (is_clock_value(*condition)) return Builder::filter(rows_, build_.ref(join_clock(*condition, false)));
    auto test = as_clock_test(build_, *condition);
    if (!test || test->type == ExpressionType::COMPARE_NOTEQUAL) {
      lift(condition);
      return Builder::filter(rows_, std::move(condition));
    }
    lift(test->row);
    const ColumnId value = build_.compute(rows_, std::move(test->row));
    for (const ExpressionType bound : bounds_of(test->type))
      threshold(JoinKind::kSemi, value, bound, *test->clock);
  }

 private:
  void lift_cases(Expr& test, Guard guard) {
    if (!has_clock_call(*test) || as_clock_test(build_, *test)) return lift(test, guard);
    if (auto cases = as_cases(build_, *test)) {
      lift(cases->condition, guard);
      const ColumnId holds = under(guard, std::move(cases->condition));
      lift_cases(cases->then, holds);
      lift_cases(cases->otherwise, under(guard, is_not_true(*build_.ref(holds))));
      test = choose(build_.ref(holds), std::move(cases->then), std::move(cases->otherwise));
    } else {
      test = is_crossing(build_, *test) ? crossing(*test, guard) : build_.ref(join_clock(*test, false));
    }
  }

  Expr crossing(Expression& condition, Guard guard) {
    const std::function<void(Expr&)> compute_once = [&](Expr& part) {
      if (has_clock_call(*part)) return duckdb::ExpressionIterator::EnumerateChildren(*part, compute_once);
      if (part->GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT) return;
      lift(part, guard);
      part = build_.ref(under(guard, std::move(part)));
    };
    duckdb::ExpressionIterator::EnumerateChildren(condition, compute_once);
    const Comparison test = as_comparison(condition).value();
    Expr passes;
    for (const ExpressionType bound : bounds_of(test.type)) {
      Crossing node = make_crossing(build_, *compare(bound, test.left->Copy(), test.right->Copy()), guard);
      const ColumnId result = node.result;
      Builder::stack(rows_, std::move(node), {result});
      passes = both(std::move(passes), build_.ref(result));
    }
    return test.type == ExpressionType::COMPARE_NOTEQUAL ? negation(std::move(passes)) : std::move(passes);
  }

  /// Returns the mark, if that is its kind.
  ColumnId threshold(JoinKind kind, ColumnId value, ExpressionType type, const Expression& clock_value) {
    NodePtr clock = make_clock(build_, clock_value);
    std::vector<Expr> conditions;
    conditions.push_back(compare(type, build_.ref(value), build_.ref(clock->columns[0])));
    const ColumnId passes = kind == JoinKind::kMark ? build_.add_column(duckdb::LogicalType::BOOLEAN) : 0;
    rows_ = Builder::join(kind, std::move(rows_), std::move(clock), std::move(conditions), passes);
    return passes;
  }

  Expr mark(ClockTest& test, Guard guard) {
    lift(test.row, guard);
    const ColumnId value = under(guard, std::move(test.row));
    Expr passes;
    for (const ExpressionType bound : bounds_of(test.type))
      passes = both(std::move(passes), build_.ref(threshold(JoinKind::kMark, value, bound, *test.clock)));
    if (test.type == ExpressionType::COMPARE_NOTEQUAL) passes = negation(std::move(passes));
    return choose(is_null(build_.ref(value)), constant(duckdb::Value(duckdb::LogicalType::BOOLEAN)),
                  std::move(passes));
  }

  ColumnId join_clock(const Expression& value, bool is_in_each_row) {
    NodePtr clock = make_clock(build_, value);
    const ColumnId column = clock->columns[0];
    if (is_in_each_row && !is_unique_on(*rows_, {})) {
      clock->as<Clock>()->reason = "every row is computed again when " + value.ToString() +
                                   " changes, which a comparison such as ts > now() - INTERVAL 1 DAY avoids";
    }
    rows_ = Builder::join(JoinKind::kInner, std::move(rows_), std::move(clock), {});
    return column;
  }

  ColumnId call(Expression& expression, Guard guard) {
    UserCall call{sql::function_called_by(expression)};
    for (Expr& argument : expression.Cast<duckdb::BoundFunctionExpression>().GetChildrenMutable())
      call.arguments.push_back(under(guard, std::move(argument)));
    const ColumnId result = call.result = build_.add_column(expression.GetReturnType());
    Builder::stack(rows_, std::move(call), {result});
    return result;
  }

  /// A column with the value where it is reached, and NULL elsewhere.
  ColumnId under(Guard guard, Expr value) {
    const duckdb::Value null(value->GetReturnType());
    return build_.compute(
        rows_, guard ? choose(build_.ref(*guard), std::move(value), constant(null)) : std::move(value));
  }

  static Expr is_not_true(const Expression& condition) {
    return choose(condition.Copy(), constant(duckdb::Value::BOOLEAN(false)),
                  constant(duckdb::Value::BOOLEAN(true)));
  }

  void lift_parts(Expr& expression, Guard guard) {
    const ExpressionType type = expression->GetExpressionType();
    if (type == ExpressionType::COMPARE_BETWEEN && has_clock_call(*expression)) {
      std::vector<Expr> bounds;
      split_conjunction(std::move(expression), bounds);
      for (Expr& bound : bounds) lift(bound, guard);
      expression = both(std::move(bounds[0]), std::move(bounds[1]));
      return;
    }
    std::vector<Expr*> parts;
    duckdb::ExpressionIterator::EnumerateChildren(*expression, [&](Expr& part) { parts.push_back(&part); });
    if ((type == ExpressionType::COMPARE_IN || type == ExpressionType::COMPARE_NOT_IN) &&
        has_clock_call(*expression) && !(*parts[0])->GetReturnType().IsNested()) {
      Expr any;
      for (Expr* member : std::span(parts).subspan(1)) {
        Expr equals = compare(ExpressionType::COMPARE_EQUAL, (*parts[0])->Copy(), std::move(*member));
        lift(equals, guard);
        any = any ? either(std::move(any), std::move(equals)) : std::move(equals);
      }
      expression = type == ExpressionType::COMPARE_IN ? std::move(any) : negation(std::move(any));
      return;
    }
    while (!parts.empty() && !needs_lifting(**parts.back())) parts.pop_back();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      lift(*parts[i], guard);
      if (i + 1 == parts.size()) break;
      const Expression& done = **parts[i];
      // The parts of a CASE are each WHEN and its THEN, and last the ELSE.
      if (type == ExpressionType::CASE_EXPR) {
        if (needs_lifting(**parts[++i])) lift(*parts[i], under(guard, done.Copy()));
        if (i + 1 < parts.size()) guard = under(guard, is_not_true(done));
      } else if (type == ExpressionType::OPERATOR_COALESCE) {
        guard = under(guard, is_null(done.Copy()));
      } else if (type == ExpressionType::CONJUNCTION_OR) {
        guard = under(guard, is_not_true(done));
      } else if (type == ExpressionType::CONJUNCTION_AND) {
        guard = under(guard, is_not_true(*negation(done.Copy())));
      }
    }
  }

  Builder& build_;
  NodePtr& rows_;
};

class Lifter {
 public:
  explicit Lifter(Builder& build) : build_(build) {}

  void visit(NodePtr& node) {
    if (node->as<Filter>() != nullptr) return visit_filter(node);
    if (node->as<Join>() != nullptr) return visit_join(node);
    for (NodePtr& input : node->inputs) visit(input);
    if (auto* extend = node->as<Extend>()) {
      for (auto& variant : extend->variants) {
        for (Expr& value : variant) Lifting(build_, node->inputs[0]).lift(value);
      }
    } else if (auto* window = node->as<FrameWindow>()) {
      for (Expr& function : window->functions) Lifting(build_, node->inputs[0]).lift(function);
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
    for (Expr& condition : conditions) Lifting(build_, node).filter(std::move(condition));
  }

  static NodePtr* side_with(Node& join, const Expression& expression) {
    const auto found = std::ranges::find_if(join.inputs, [&](const NodePtr& input) {
      return contains_all(input->columns, columns_in(expression));
    });
    return found != join.inputs.end() ? &*found : nullptr;
  }

  /// Whether a condition of a join that is not inner can be lifted only from the pairs, or costs less there.
  bool needs_pairs(Node& join, const Expression& condition, bool has_key) const {
    const auto reads_one_side = [&](const Expression& part) { return side_with(join, part) != nullptr; };
    const auto crosses_in_pairs = [&](const Expression& part) {
      const auto across = as_comparison_across(part, join.inputs[0]->columns, join.inputs[1]->columns);
      return has_clock_call(part) && !reads_one_side(part) && (has_key || !across) &&
             has_only_crossings(build_, part);
    };
    return !keeps_to_sides(condition, reads_one_side) || any_part(condition, crosses_in_pairs);
  }

  void visit_join(NodePtr& node) {
    Join& join = *node->as<Join>();
    const bool is_inner = join.kind == JoinKind::kInner;
    const bool has_key = std::ranges::any_of(join.conditions, [&](const Expr& condition) {
      const auto across =
          as_comparison_across(*condition, node->inputs[0]->columns, node->inputs[1]->columns);
      return across && across->is_equality() && !has_clock_call(*condition);
    });
    const auto in_pairs = [&](const Expr& condition) { return needs_pairs(*node, *condition, has_key); };
    if (!is_inner && std::ranges::any_of(join.conditions, in_pairs)) {
      for (NodePtr& input : node->inputs) visit(input);
      return visit_join(separate_pairs(build_, node));
    }
    std::vector<Expr> above;
    for (Expr& condition : take_if(join.conditions, needs_lifting)) {
      NodePtr* side = side_with(*node, *condition);
      const auto across =
          as_comparison_across(*condition, node->inputs[0]->columns, node->inputs[1]->columns);
      if (side != nullptr && (is_inner || (side == &node->inputs[1] && join.kind != JoinKind::kFull))) {
        Builder::filter(*side, std::move(condition));
      } else {
        // With a key, a test of the clock need not help to find the pairs.
        const bool waits =
            !across || (has_key && has_clock_call(*condition) && has_only_crossings(build_, *condition));
        (is_inner && waits ? above : join.conditions).push_back(std::move(condition));
      }
    }
    for (NodePtr& input : node->inputs) visit(input);
    const std::function<void(Expr&)> lift_to_sides = [&](Expr& part) {
      if (NodePtr* side = side_with(*node, *part)) return Lifting(build_, *side).lift(part);
      duckdb::ExpressionIterator::EnumerateChildren(*part, lift_to_sides);
    };
    for (Expr& condition : join.conditions) {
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
  inline_clock_columns(build.plan());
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
