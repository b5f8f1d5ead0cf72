#include "plan/expression.hpp"

#include <duckdb/planner/expression/bound_between_expression.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "base/check.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundColumnRefExpression;
using duckdb::BoundFunctionExpression;
using duckdb::ExpressionClass;
using duckdb::ExpressionIterator;
using duckdb::ExpressionType;
using duckdb::LogicalTypeId;

Expr unary(ExpressionType type, Expr operand) {
  auto result = duckdb::make_uniq<duckdb::BoundOperatorExpression>(type, duckdb::LogicalType::BOOLEAN);
  result->GetChildrenMutable().push_back(std::move(operand));
  return result;
}

Expr connect(ExpressionType type, Expr first, Expr second) {
  if (!first || !second) return first ? std::move(first) : std::move(second);
  return duckdb::make_uniq<duckdb::BoundConjunctionExpression>(type, std::move(first), std::move(second));
}

bool is_date_or_timestamp(const duckdb::LogicalType& type) {
  return type.id() == LogicalTypeId::DATE || type.id() == LogicalTypeId::TIMESTAMP;
}

/// Adding months does not keep order, since month ends are clamped; nor do days across a change of clocks.
bool shift_keeps_order(const duckdb::LogicalType& shifted, const duckdb::Expression& amount) {
  if (amount.GetExpressionClass() != ExpressionClass::BOUND_CONSTANT) return false;
  const duckdb::Value& value = amount.Cast<duckdb::BoundConstantExpression>().GetValue();
  if (value.IsNull()) return false;
  if (value.type().id() != LogicalTypeId::INTERVAL) {
    return value.type().IsNumeric() && duckdb::Value::IsFinite(value.GetValue<double>());
  }
  const auto interval = value.GetValue<duckdb::interval_t>();
  if (interval.months != 0) return false;
  return is_date_or_timestamp(shifted) || (shifted.id() == LogicalTypeId::TIMESTAMP_TZ && interval.days == 0);
}

}  // namespace

bool contains_all(const Columns& columns, const Columns& wanted) {
  return std::ranges::all_of(wanted, [&](ColumnId column) { return contains(columns, column); });
}

Columns united(Columns first, const Columns& second) {
  for (const ColumnId column : second) {
    if (!contains(first, column)) first.push_back(column);
  }
  return first;
}

Columns only(const Columns& columns, const Columns& allowed) {
  Columns result = columns;
  std::erase_if(result, [&](ColumnId column) { return !contains(allowed, column); });
  return result;
}

Columns without(const Columns& columns, const Columns& removed) {
  Columns result = columns;
  std::erase_if(result, [&](ColumnId column) { return contains(removed, column); });
  return result;
}

std::size_t position_of(const Columns& columns, ColumnId column) {
  const auto found = std::ranges::find(columns, column);
  check(found != columns.end(), "a plan refers to a column that its input lacks");
  return static_cast<std::size_t>(found - columns.begin());
}

Expr reference(ColumnId column, const duckdb::LogicalType& type, const std::string& name) {
  const duckdb::ColumnBinding binding(duckdb::TableIndex(0), duckdb::ProjectionIndex(column));
  return duckdb::make_uniq<BoundColumnRefExpression>(duckdb::Identifier(name), type, binding);
}

std::optional<ColumnId> as_column(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != ExpressionClass::BOUND_COLUMN_REF) return std::nullopt;
  return static_cast<ColumnId>(expression.Cast<BoundColumnRefExpression>().Binding().column_index.GetIndex());
}

bool any_part(const duckdb::Expression& expression,
              const std::function<bool(const duckdb::Expression&)>& holds) {
  bool found = holds(expression);
  ExpressionIterator::EnumerateChildren(
      expression, [&](const duckdb::Expression& part) { found = found || any_part(part, holds); });
  return found;
}

Columns columns_in(const duckdb::Expression& expression) {
  Columns columns;
  ExpressionIterator::VisitExpression<BoundColumnRefExpression>(
      expression, [&](const BoundColumnRefExpression& found) { columns.push_back(*as_column(found)); });
  return united({}, columns);
}

Columns columns_in(const std::vector<Expr>& expressions) {
  Columns read;
  for (const Expr& expression : expressions) read = united(std::move(read), columns_in(*expression));
  return read;
}

Expr resolve(const duckdb::Expression& expression, const Columns& columns) {
  Expr copy = expression.Copy();
  ExpressionIterator::VisitExpressionMutable<BoundColumnRefExpression>(
      copy, [&](BoundColumnRefExpression& found, Expr& owner) {
        owner = duckdb::make_uniq<duckdb::BoundReferenceExpression>(found.GetAlias(), found.GetReturnType(),
                                                                    position_of(columns, *as_column(found)));
      });
  return copy;
}

Expr constant(duckdb::Value value) {
  return duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
}

Expr is_null(Expr value) { return unary(ExpressionType::OPERATOR_IS_NULL, std::move(value)); }

Expr is_not_null(Expr value) { return unary(ExpressionType::OPERATOR_IS_NOT_NULL, std::move(value)); }

Expr negation(Expr condition) { return unary(ExpressionType::OPERATOR_NOT, std::move(condition)); }

Expr compare(ExpressionType comparison, Expr left, Expr right) {
  return duckdb::BoundComparisonExpression::Create(comparison, std::move(left), std::move(right));
}

Expr both(Expr first, Expr second) {
  return connect(ExpressionType::CONJUNCTION_AND, std::move(first), std::move(second));
}

Expr either(Expr first, Expr second) {
  return connect(ExpressionType::CONJUNCTION_OR, std::move(first), std::move(second));
}

Expr choose(Expr condition, Expr then, Expr otherwise) {
  return duckdb::make_uniq<duckdb::BoundCaseExpression>(std::move(condition), std::move(then),
                                                        std::move(otherwise));
}

void split_conjunction(Expr condition, std::vector<Expr>& out) {
  using Between = duckdb::BoundBetweenExpression;
  if (condition->GetExpressionType() == ExpressionType::CONJUNCTION_AND) {
    for (Expr& part : condition->Cast<duckdb::BoundConjunctionExpression>().GetChildrenMutable()) {
      split_conjunction(std::move(part), out);
    }
  } else if (condition->GetExpressionType() == ExpressionType::COMPARE_BETWEEN) {
    const auto& between = condition->Cast<BoundFunctionExpression>();
    const duckdb::Expression& input = Between::Input(between);
    out.push_back(
        compare(Between::LowerComparisonType(between), input.Copy(), Between::LowerBound(between).Copy()));
    out.push_back(
        compare(Between::UpperComparisonType(between), input.Copy(), Between::UpperBound(between).Copy()));
  } else {
    out.push_back(std::move(condition));
  }
}

bool Comparison::is_equality() const {
  return type == ExpressionType::COMPARE_EQUAL || type == ExpressionType::COMPARE_NOT_DISTINCT_FROM;
}

bool Comparison::is_inequality() const { return left_is_greater() || flipped().left_is_greater(); }

bool Comparison::left_is_greater() const {
  return type == ExpressionType::COMPARE_GREATERTHAN || type == ExpressionType::COMPARE_GREATERTHANOREQUALTO;
}

bool Comparison::is_strict() const {
  return type == ExpressionType::COMPARE_GREATERTHAN || type == ExpressionType::COMPARE_LESSTHAN;
}

Comparison Comparison::flipped() const { return {duckdb::FlipComparisonExpression(type), right, left}; }

std::optional<Comparison> as_comparison(const duckdb::Expression& expression) {
  using duckdb::BoundComparisonExpression;
  if (!BoundComparisonExpression::IsComparison(expression)) return std::nullopt;
  const auto& function = expression.Cast<BoundFunctionExpression>();
  return Comparison{expression.GetExpressionType(), &BoundComparisonExpression::Left(function),
                    &BoundComparisonExpression::Right(function)};
}

std::optional<Comparison> as_comparison_across(const duckdb::Expression& expression, const Columns& left,
                                               const Columns& right) {
  const auto comparison = as_comparison(expression);
  if (!comparison) return std::nullopt;
  const Columns first = columns_in(*comparison->left);
  const Columns second = columns_in(*comparison->right);
  if (contains_all(left, first) && contains_all(right, second)) return comparison;
  if (contains_all(right, first) && contains_all(left, second)) return comparison->flipped();
  return std::nullopt;
}

const duckdb::Expression& monotone_base(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return expression;
  const auto& function = expression.Cast<BoundFunctionExpression>();
  if (duckdb::BoundCastExpression::IsCast(expression)) {
    const duckdb::Expression& operand = duckdb::BoundCastExpression::Child(function);
    const auto& from = operand.GetReturnType();
    const auto& to = expression.GetReturnType();
    const bool keeps_order =
        (from.IsNumeric() && to.IsNumeric()) || (is_date_or_timestamp(from) && is_date_or_timestamp(to));
    return keeps_order && !duckdb::BoundCastExpression::IsTryCast(function) ? monotone_base(operand)
                                                                            : expression;
  }
  const auto& operands = function.GetChildren();
  const auto& name = function.Function().GetName();
  if (operands.size() != 2 || (name != "+" && name != "-")) return expression;
  if (shift_keeps_order(operands[0]->GetReturnType(), *operands[1])) return monotone_base(*operands[0]);
  if (name == "+" && shift_keeps_order(operands[1]->GetReturnType(), *operands[0]))
    return monotone_base(*operands[1]);
  return expression;
}

bool has_frame(const duckdb::BoundWindowExpression& function) {
  using duckdb::ExpressionType;
  const ExpressionType type = function.GetExpressionType();
  return type == ExpressionType::WINDOW_AGGREGATE || type == ExpressionType::WINDOW_FIRST_VALUE ||
         type == ExpressionType::WINDOW_LAST_VALUE || type == ExpressionType::WINDOW_NTH_VALUE;
}

bool ignores_ties(const duckdb::BoundWindowExpression& function) {
  using duckdb::ExpressionType;
  using enum duckdb::WindowBoundary;
  switch (function.GetExpressionType()) {
    case ExpressionType::WINDOW_LAG:
    case ExpressionType::WINDOW_LEAD:
    case ExpressionType::WINDOW_NTILE:
    case ExpressionType::WINDOW_ROW_NUMBER:
      return function.ArgOrders().empty();
    default:
      if (!has_frame(function)) return false;
  }
  const auto by_rows = [](duckdb::WindowBoundary bound) {
    return bound == UNBOUNDED_PRECEDING || bound == UNBOUNDED_FOLLOWING || bound == CURRENT_ROW_ROWS ||
           bound == EXPR_PRECEDING_ROWS || bound == EXPR_FOLLOWING_ROWS;
  };
  const auto exclude = function.WindowExclude();
  return by_rows(function.WindowStart()) && by_rows(function.WindowEnd()) &&
         exclude != duckdb::WindowExcludeMode::GROUP && exclude != duckdb::WindowExcludeMode::TIES;
}

}  // namespace deltaic::plan
