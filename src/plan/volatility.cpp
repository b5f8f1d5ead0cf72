#include "plan/volatility.hpp"

#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>

#include "sql/clock_watch.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundFunctionExpression;
using duckdb::FunctionStability;
using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

bool varies(const BoundFunctionExpression& call) {
  const auto& name = call.Function().GetName();
  if (name == "error") return false;  // It is labelled volatile, but gives no value at all.
  if (sql::reads_clock(name, call.GetChildren().size()) ||
      call.Function().GetStability() != FunctionStability::CONSISTENT)
    return true;
  // A lambda's body is in the bind data, where no iterator goes.
  const auto consistent = [](const OwnedExpression& child) { return child->IsConsistent(); };
  return !call.IsConsistent() && std::ranges::all_of(call.GetChildren(), consistent);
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

std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op) {
  std::optional<std::string> found;
  for_each_varying_call(op, [&](const BoundFunctionExpression& call) {
    found = call.Function().GetName().GetIdentifierName();
  });
  return found;
}

void mark_volatile_functions(duckdb::LogicalOperator& root) {
  for (const auto& child : root.children) mark_volatile_functions(*child);
  for_each_varying_call(root, [](BoundFunctionExpression& call) {
    call.FunctionMutable().SetStability(FunctionStability::VOLATILE);
  });
}

}  // namespace deltaic::plan
