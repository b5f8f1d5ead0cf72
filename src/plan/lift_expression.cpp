#include "plan/lift_expression.hpp"

#include <duckdb/planner/expression_iterator.hpp>

#include "plan/clock.hpp"
#include "plan/crossing.hpp"
#include "plan/properties.hpp"
#include "plan/volatility.hpp"

namespace deltaic::plan {
namespace {

using duckdb::Expression;
using duckdb::ExpressionType;

/// An equality is two inequalities.
std::vector<ExpressionType> bounds_of(ExpressionType type) {
  if (type != ExpressionType::COMPARE_EQUAL && type != ExpressionType::COMPARE_NOTEQUAL) return {type};
  return {ExpressionType::COMPARE_GREATERTHANOREQUALTO, ExpressionType::COMPARE_LESSTHANOREQUALTO};
}

/// For `IS [NOT] DISTINCT FROM` a clock value: the comparison, turned to have that on its right.
std::optional<Comparison> as_distinction_from_clock(const Expression& condition) {
  const auto test = as_comparison(condition);
  if (!test || (test->type != ExpressionType::COMPARE_DISTINCT_FROM &&
                test->type != ExpressionType::COMPARE_NOT_DISTINCT_FROM))
    return std::nullopt;
  if (is_clock_value(*test->right)) return test;
  return is_clock_value(*test->left) ? std::optional(test->flipped()) : std::nullopt;
}

bool is_crossing(const Builder& build, const Expression& condition) {
  const auto test = as_comparison(condition);
  return test &&
         crosses_once(build, *compare(bounds_of(test->type)[0], test->left->Copy(), test->right->Copy()));
}

/// Whether each case of a comparison, once its choices are taken out, is one that `holds`.
bool holds_in_all_cases(const Builder& build, const Expression& test,
                        const std::function<bool(const Expression&)>& holds, int choices = 0) {
  constexpr int kMostChoices = 4;
  if (!as_comparison(test)) return false;
  if (!has_clock_call(test) || is_clock_value(test)) return true;
  const auto cases = as_cases(build, test);
  if (!cases) return holds(test);
  return choices < kMostChoices && holds_in_all_cases(build, *cases->then, holds, choices + 1) &&
         holds_in_all_cases(build, *cases->otherwise, holds, choices + 1);
}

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
    } else if (auto test = as_clock_test(build_, *expression)) {
      expression = mark(*test, guard);
    } else if (has_clock_call(*expression) && has_only_crossings(build_, *expression)) {
      lift_cases(expression, guard);
    } else if (const auto distinction = as_distinction_from_clock(*expression)) {
      expression = distinguish(*distinction, guard);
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

  Expr nearest(const Expression& test, const std::function<NodePtr()>& read_values, Guard guard = {}) {
    if (auto cases = as_cases(build_, test)) {
      const auto [holds, fails] = guards_for(std::move(cases->condition), guard);
      Expr then = nearest(*cases->then, read_values, holds);
      return choose(build_.ref(holds), std::move(then), nearest(*cases->otherwise, read_values, fails));
    }
    const Comparison sides = as_comparison(test).value();
    Expr bound = sides.right->Copy();
    compute_once(bound, guard);
    NodePtr values = read_values();
    Nearest node =
        make_nearest(build_, *compare(sides.type, build_.ref(values->columns[0]), std::move(bound)), guard);
    const ColumnId result = node.result;
    Builder::stack(rows_, std::move(node), {result});
    rows_->inputs.push_back(std::move(values));
    return build_.ref(result);
  }

 private:
  /// For the two branches of a choice.
  std::pair<ColumnId, ColumnId> guards_for(Expr condition, Guard guard) {
    lift(condition, guard);
    const ColumnId holds = under(guard, std::move(condition));
    return {holds, under(guard, is_not_true(*build_.ref(holds)))};
  }

  /// Makes columns of the parts that do not read the clock, which a search would evaluate many times.
  void compute_once(Expr& part, Guard guard) {
    if (has_clock_call(*part)) {
      duckdb::ExpressionIterator::EnumerateChildren(*part, [&](Expr& own) { compute_once(own, guard); });
    } else if (part->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT) {
      lift(part, guard);
      part = build_.ref(under(guard, std::move(part)));
    }
  }

  Expr distinguish(const Comparison& test, Guard guard) {
    Expr equals = compare(ExpressionType::COMPARE_EQUAL, test.left->Copy(), test.right->Copy());
    lift(equals, guard);
    if (!is_never_null(*test.right)) {
      Expr value = test.left->Copy();
      lift(value, guard);
      equals = either(std::move(equals), both(is_null(std::move(value)), clock_is_null(*test.right)));
    }
    return test.type == ExpressionType::COMPARE_DISTINCT_FROM ? is_not_true(*equals)
                                                              : negation(is_not_true(*equals));
  }

  Expr clock_is_null(const Expression& value) {
    return build_.ref(join_clock(*is_null(value.Copy()), false));
  }

  void lift_cases(Expr& test, Guard guard) {
    if (!has_clock_call(*test) || as_clock_test(build_, *test)) return lift(test, guard);
    if (auto cases = as_cases(build_, *test)) {
      const auto [holds, fails] = guards_for(std::move(cases->condition), guard);
      lift_cases(cases->then, holds);
      lift_cases(cases->otherwise, fails);
      test = choose(build_.ref(holds), std::move(cases->then), std::move(cases->otherwise));
    } else {
      test = is_crossing(build_, *test) ? crossing(*test, guard) : build_.ref(join_clock(*test, false));
    }
  }

  Expr crossing(Expression& condition, Guard guard) {
    duckdb::ExpressionIterator::EnumerateChildren(condition, [&](Expr& side) { compute_once(side, guard); });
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
    Expr is_unknown = is_null(build_.ref(value));
    if (!is_never_null(*test.clock)) is_unknown = either(std::move(is_unknown), clock_is_null(*test.clock));
    return choose(std::move(is_unknown), constant(duckdb::Value(duckdb::LogicalType::BOOLEAN)),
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
        has_clock_call(*expression)) {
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

}  // namespace

bool has_user_call(const Expression& expression) {
  return any_part(expression,
                  [](const Expression& part) { return sql::function_called_by(part) != nullptr; });
}

bool needs_lifting(const Expression& expression) {
  return has_clock_call(expression) || has_user_call(expression);
}

bool has_only_crossings(const Builder& build, const Expression& test) {
  return holds_in_all_cases(build, test, [&](const Expression& one) {
    return as_clock_test(build, one) || is_crossing(build, one);
  });
}

bool has_only_searches(const Builder& build, const Expression& test) {
  return holds_in_all_cases(build, test, [&](const Expression& one) { return is_crossing(build, one); });
}

void lift_expression(Builder& build, NodePtr& rows, Expr& expression) {
  Lifting(build, rows).lift(expression);
}

void lift_filter(Builder& build, NodePtr& rows, Expr condition) {
  Lifting(build, rows).filter(std::move(condition));
}

ColumnId lift_bound(Builder& build, NodePtr& rows, const Expression& test,
                    const std::function<NodePtr()>& read_values) {
  return build.compute(rows, Lifting(build, rows).nearest(test, read_values));
}

}  // namespace deltaic::plan
