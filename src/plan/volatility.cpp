#include "plan/volatility.hpp"

#include <duckdb/function/lambda_functions.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>

#include "sql/clock_watch.hpp"
#include "sql/user_functions.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundFunctionExpression;
using duckdb::FunctionStability;
using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

/// A lambda's body is in the bind data, where no iterator goes.
const duckdb::Expression* lambda_of(const BoundFunctionExpression& call) {
  const auto* lambda = dynamic_cast<const duckdb::LambdaFunctionData*>(call.BindInfo().get());
  return lambda != nullptr ? lambda->GetLambdaExpression().get() : nullptr;
}

bool varies(const BoundFunctionExpression& call) {
  const auto& name = call.Function().GetName();
  if (name == "error") return false;  // It is labelled volatile, but gives no value at all.
  if (sql::reads_clock(name, call.GetChildren().size()) ||
      call.Function().GetStability() != FunctionStability::CONSISTENT)
    return true;
  const duckdb::Expression* body = lambda_of(call);
  return body != nullptr && !body->IsConsistent();
}

bool varies_by_itself(const duckdb::Expression& expression) {
  bool found = false;
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION) {
    const auto& call = expression.Cast<BoundFunctionExpression>();
    const duckdb::Expression* body = lambda_of(call);
    found = body != nullptr ? varies_by_itself(*body) : varies(call) && !sql::function_called_by(call);
  }
  duckdb::ExpressionIterator::EnumerateChildren(
      expression, [&](const duckdb::Expression& child) { found = found || varies_by_itself(child); });
  return found;
}

void for_each_varying_call(duckdb::LogicalOperator& op,
                           const std::function<void(BoundFunctionExpression&)>& visit) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](OwnedExpression* root) {
    duckdb::ExpressionIterator::EnumerateExpression(*root, [&](duckdb::Expression& expression) {
      if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return;
      if (auto& call = expression.Cast<BoundFunctionExpression>(); varies(call)) visit(call);
    });
  });
}

}  // namespace

std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op, Tolerated tolerated) {
  std::optional<std::string> found;
  for_each_varying_call(op, [&](const BoundFunctionExpression& call) {
    if ((tolerated.clock && is_clock_call(call)) ||
        (tolerated.user_functions && sql::function_called_by(call)))
      return;
    found = call.Function().GetName().GetIdentifierName();
  });
  return found;
}

bool is_clock_call(const duckdb::Expression& expression) {
  return expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION &&
         sql::clock_type(expression.Cast<BoundFunctionExpression>().Function().GetName());
}

bool varies_only_by_user_functions(duckdb::LogicalOperator& op) {
  bool holds = true;
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      op, [&](OwnedExpression* root) { holds = holds && !varies_by_itself(**root); });
  return holds;
}

void mark_volatile_functions(duckdb::LogicalOperator& root) {
  for (const auto& child : root.children) mark_volatile_functions(*child);
  for_each_varying_call(root, [](BoundFunctionExpression& call) {
    call.FunctionMutable().SetStability(FunctionStability::VOLATILE);
  });
}

}  // namespace deltaic::plan
