#include "store/rows/restriction.hpp"

#include <duckdb/planner/expression/bound_between_expression.hpp>
#include <duckdb/planner/expression/bound_parameter_expression.hpp>
#include <duckdb/planner/expression/list.hpp>
#include "base/hash.hpp"

namespace deltaic::store {
namespace {

using duckdb::Expression;
using duckdb::ExpressionClass;
using duckdb::ExpressionType;

bool is_ordering(ExpressionType comparison) {
  return comparison == ExpressionType::COMPARE_EQUAL || comparison == ExpressionType::COMPARE_LESSTHAN ||
         comparison == ExpressionType::COMPARE_GREATERTHAN ||
         comparison == ExpressionType::COMPARE_LESSTHANOREQUALTO ||
         comparison == ExpressionType::COMPARE_GREATERTHANOREQUALTO;
}

class Collector {
 public:
  Collector(const ColumnOf& column_of, std::vector<Restriction>& out) : column_of_(column_of), out_(out) {}

  void collect(const Expression& condition) {
    const ExpressionType type = condition.GetExpressionType();
    if (type == ExpressionType::CONJUNCTION_AND) {
      for (const auto& part : condition.Cast<duckdb::BoundConjunctionExpression>().GetChildren())
        collect(*part);
    } else if (type == ExpressionType::CONJUNCTION_OR) {
      collect_alternatives(condition.Cast<duckdb::BoundConjunctionExpression>());
    } else if (type == ExpressionType::COMPARE_IN &&
               condition.GetExpressionClass() == ExpressionClass::BOUND_OPERATOR) {
      const auto& operands = condition.Cast<duckdb::BoundOperatorExpression>().GetChildren();
      std::vector<const Expression*> constants;
      for (std::size_t i = 1; i < operands.size(); ++i) constants.push_back(operands[i].get());
      add(*operands[0], ExpressionType::COMPARE_EQUAL, constants);
    } else if (condition.GetExpressionClass() == ExpressionClass::BOUND_FUNCTION) {
      collect_comparison(condition.Cast<duckdb::BoundFunctionExpression>());
    }
  }

 private:
  void collect_comparison(const duckdb::BoundFunctionExpression& call) {
    using Between = duckdb::BoundBetweenExpression;
    using Comparison = duckdb::BoundComparisonExpression;
    const ExpressionType type = call.GetExpressionType();
    if (type == ExpressionType::COMPARE_BETWEEN) {
      add(Between::Input(call), Between::LowerComparisonType(call), {&Between::LowerBound(call)});
      add(Between::Input(call), Between::UpperComparisonType(call), {&Between::UpperBound(call)});
    } else if (is_ordering(type)) {
      add(Comparison::Left(call), type, {&Comparison::Right(call)});
      add(Comparison::Right(call), duckdb::FlipComparisonExpression(type), {&Comparison::Left(call)});
    }
  }

  /// A column that each alternative holds to some values is held to all of those.
  void collect_alternatives(const duckdb::BoundConjunctionExpression& disjunction) {
    std::vector<Restriction> common;
    bool first = true;
    for (const auto& alternative : disjunction.GetChildren()) {
      std::vector<Restriction> own;
      add_restrictions(*alternative, column_of_, own);
      std::erase_if(own, [](const Restriction& r) { return r.comparison != ExpressionType::COMPARE_EQUAL; });
      if (std::exchange(first, false)) {
        common = std::move(own);
        continue;
      }
      std::erase_if(common, [&](const Restriction& restriction) {
        return std::ranges::find(own, restriction.column, &Restriction::column) == own.end();
      });
      for (Restriction& restriction : common) {
        const Restriction& more = *std::ranges::find(own, restriction.column, &Restriction::column);
        std::ranges::copy(more.values, std::back_inserter(restriction.values));
        std::ranges::copy(more.parameters, std::back_inserter(restriction.parameters));
      }
    }
    out_.insert(out_.end(), common.begin(), common.end());
  }

  void add(const Expression& operand, ExpressionType comparison,
           const std::vector<const Expression*>& constants) {
    const auto column = column_of_(operand);
    if (!column || operand.GetReturnType().IsNested()) return;
    Restriction restriction{*column, comparison};
    for (const Expression* constant : constants) {
      if (constant->GetExpressionClass() == ExpressionClass::BOUND_PARAMETER &&
          constant->GetReturnType() == operand.GetReturnType()) {
        restriction.parameters.push_back(constant->Cast<duckdb::BoundParameterExpression>().ParameterData());
        continue;
      }
      if (constant->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT) return;
      const duckdb::Value& value = constant->Cast<duckdb::BoundConstantExpression>().GetValue();
      if (value.IsNull()) continue;
      if (value.type() != operand.GetReturnType()) return;
      restriction.values.push_back(value);
    }
    if (!restriction.values.empty() || !restriction.parameters.empty())
      out_.push_back(std::move(restriction));
  }

  const ColumnOf& column_of_;
  std::vector<Restriction>& out_;
};

}  // namespace

std::size_t column_of_expression(const std::string& sql) { return hash64(sql) >> 2 | std::size_t{1} << 62; }

void add_restrictions(const Expression& condition, const ColumnOf& column_of,
                      std::vector<Restriction>& restrictions) {
  Collector(column_of, restrictions).collect(condition);
}

}  // namespace deltaic::store
