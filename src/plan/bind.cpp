#include "plan/bind.hpp"

#include <duckdb/optimizer/cte_filter_pusher.hpp>
#include <duckdb/optimizer/cte_inlining.hpp>
#include <duckdb/optimizer/filter_pushdown.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/rule/ordered_aggregate_optimizer.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>
#include <duckdb/planner/planner.hpp>

#include "deltaic/error.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundFunctionExpression;
using duckdb::FunctionStability;
using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

void for_each_function(duckdb::LogicalOperator& op,
                       const std::function<void(BoundFunctionExpression&)>& visit) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](OwnedExpression* root) {
    duckdb::ExpressionIterator::EnumerateExpression(*root, [&](duckdb::Expression& expression) {
      if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION) {
        visit(expression.Cast<BoundFunctionExpression>());
      }
    });
  });
}

/// Whether the function's value can differ between two refreshes. DuckDB labels a few wrongly for this
/// purpose: `error` gives no value at all, and some that read the clock pass for consistent.
bool varies(const BoundFunctionExpression& call) {
  const auto& name = call.Function().GetName();
  if (name == "error") return false;
  if (name == "current_localtime" || name == "current_localtimestamp") return true;
  if (name == "age" && call.GetChildren().size() == 1) return true;
  if (call.Function().GetStability() != FunctionStability::CONSISTENT) return true;
  // A lambda's body is in the bind data, where no iterator goes.
  const auto consistent = [](const OwnedExpression& child) { return child->IsConsistent(); };
  return !call.IsConsistent() && std::ranges::all_of(call.GetChildren(), consistent);
}

/// Keeps the optimizers from folding the time of planning into the plan.
void mark_volatile_functions(duckdb::LogicalOperator& op) {
  for (const auto& child : op.children) mark_volatile_functions(*child);
  for_each_function(op, [](BoundFunctionExpression& call) {
    if (varies(call)) call.FunctionMutable().SetStability(FunctionStability::VOLATILE);
  });
}

/// Runs only those of DuckDB's optimizers that look at no data. We order joins and prune columns ourselves.
void optimize(duckdb::ClientContext& context, BoundQuery& query) {
  auto& root = query.root;
  duckdb::Optimizer optimizer(*query.binder, context);
  root = optimizer.LowerMandatoryAggregateRewrites(std::move(root));

  // This rule would put DuckDB's private sort keys into our stored state.
  std::erase_if(optimizer.rewriter.rules, [](const duckdb::unique_ptr<duckdb::Rule>& rule) {
    return dynamic_cast<duckdb::OrderedAggregateOptimizer*>(rule.get()) != nullptr;
  });
  optimizer.rewriter.VisitOperator(*root);
  root = duckdb::CTEInlining(optimizer).Optimize(std::move(root));

  duckdb::FilterPushdown pushdown(optimizer);
  pushdown.CheckMarkToSemi(*root, {});
  root = pushdown.Rewrite(std::move(root));
  root = duckdb::CTEFilterPusher(optimizer).Optimize(std::move(root));
  duckdb::CTEFilterPusher::ClearDependencies(*root);
  root = duckdb::CTEInlining(optimizer).Optimize(std::move(root));
  root->ResolveOperatorTypes();
}

}  // namespace

BoundQuery bind_query(duckdb::ClientContext& context, const std::string& query) {
  duckdb::Parser parser(context);
  parser.ParseQuery(query);
  if (parser.statements.size() != 1 ||
      parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT) {
    throw QueryError("a view's query must be one SELECT; for a PIVOT, list its values with IN (...)");
  }
  if (!parser.statements[0]->named_param_map.empty())
    throw QueryError("a view's query cannot have parameters");

  duckdb::Planner planner(context);
  planner.CreatePlan(std::move(parser.statements[0]));
  if (planner.plan->HasSideEffects()) throw QueryError("a view's query cannot change anything");
  duckdb::QueryResult::DeduplicateColumns(planner.names);
  BoundQuery bound{std::move(planner.plan), planner.binder, duckdb::IdentifiersToStrings(planner.names),
                   planner.types};
  mark_volatile_functions(*bound.root);
  optimize(context, bound);
  return bound;
}

std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op) {
  std::optional<std::string> found;
  for_each_function(op, [&](const BoundFunctionExpression& call) {
    if (varies(call)) found = call.Function().GetName().GetIdentifierName();
  });
  return found;
}

}  // namespace deltaic::plan
