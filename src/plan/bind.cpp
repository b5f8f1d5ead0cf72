#include "plan/bind.hpp"

#include <duckdb/common/serializer/binary_deserializer.hpp>
#include <duckdb/common/serializer/binary_serializer.hpp>
#include <duckdb/common/serializer/memory_stream.hpp>
#include <duckdb/optimizer/cte_filter_pusher.hpp>
#include <duckdb/optimizer/cte_inlining.hpp>
#include <duckdb/optimizer/filter_pushdown.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/rule/ordered_aggregate_optimizer.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/planner.hpp>

#include "base/limits.hpp"
#include "deltaic/error.hpp"
#include "plan/clock.hpp"
#include "plan/laterals.hpp"
#include "plan/row_order.hpp"
#include "sql/binding.hpp"
#include "sql/clock_watch.hpp"

namespace deltaic::plan {
namespace {

using Calls = sql::ClockWatch::Calls;

bool any_operator(duckdb::LogicalOperator& op, const std::function<bool(duckdb::LogicalOperator&)>& holds) {
  return holds(op) ||
         std::ranges::any_of(op.children, [&](const auto& child) { return any_operator(*child, holds); });
}

BoundQuery bind_statement(duckdb::ClientContext& context, const duckdb::SQLStatement& statement,
                          Calls calls) {
  const sql::ClockWatch watch(calls);
  duckdb::Planner planner(context);
  try {
    planner.CreatePlan(statement.Copy());
  } catch (const duckdb::Exception&) {
    // Some places need a constant, such as the list of a PIVOT.
    if (calls == Calls::kPlain || !watch.seen()) throw;
    return bind_statement(context, statement, Calls::kPlain);
  }
  if (planner.plan->HasSideEffects()) throw QueryError("a materialized view's query cannot change anything");
  duckdb::QueryResult::DeduplicateColumns(planner.names);
  BoundQuery bound{std::move(planner.plan), planner.binder, duckdb::IdentifiersToStrings(planner.names),
                   planner.types};
  bound.reads_clock = watch.seen().has_value();
  if (watch.has_read() || calls == Calls::kPlain) bound.folded_clock = watch.seen();
  return bound;
}

void check_size(const BoundQuery& query) {
  std::size_t scans = 0;
  std::size_t joins = 0;
  any_operator(*query.root, [&](duckdb::LogicalOperator& op) {
    using enum duckdb::LogicalOperatorType;
    scans += op.type == LOGICAL_GET ? 1 : 0;
    joins += op.children.size() == 2 && op.type >= LOGICAL_JOIN && op.type < LOGICAL_UNION ? 1 : 0;
    return false;
  });
  const auto check_count = [](std::size_t count, std::size_t limit, const char* what) {
    if (count <= limit) return;
    throw QueryError("the query has " + std::to_string(count) + " " + what +
                     ", and the limit for a materialized view is " + std::to_string(limit) +
                     "; split it into several");
  };
  check_count(query.names.size(), limits::kColumns, "columns");
  check_count(scans, limits::kScans, "scans");
  check_count(joins, limits::kJoins, "joins");
}

/// A scan of files runs from a copy of its operator, which may be bound again from its arguments. So its
/// filters must stay in the plan, and not be spent on today's list of files.
void prepare_file_scans(duckdb::LogicalOperator& op) {
  for (const auto& child : op.children) prepare_file_scans(*child);
  if (op.type != duckdb::LogicalOperatorType::LOGICAL_GET) return;
  auto& get = op.Cast<duckdb::LogicalGet>();
  if (sql::scanned_table(get)) return;
  get.function.pushdown_complex_filter = nullptr;
  // The CSV reader's callback only throws.
  if (get.function.GetName().GetIdentifierName().starts_with("read_csv"))
    get.function.SetSerializeCallback(nullptr);
}

/// `age(ts)` counts up to the last midnight: that of the zone, or of UTC for a time without one.
void spell_out_ages(const Builder& build, duckdb::LogicalOperator& op) {
  for (const auto& child : op.children) spell_out_ages(build, *child);
  const std::function<void(Expr&)> visit = [&](Expr& part) {
    duckdb::ExpressionIterator::EnumerateChildren(*part, visit);
    if (!has_operands(*part, "age", 1)) return;
    Expr now = build.call("now");
    if (operand_of(*part, 0).GetReturnType() != now->GetReturnType())
      now = build.call("timezone", constant(duckdb::Value("UTC")), std::move(now));
    part = build.call("age", build.call("date_trunc", constant(duckdb::Value("day")), std::move(now)),
                      operand_of(*part, 0).Copy());
  };
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](Expr* root) { visit(*root); });
}

}  // namespace

/// Runs only those of DuckDB's optimizers that look at no data. We order joins and prune columns ourselves.
void prepare_plan(duckdb::Binder& binder, duckdb::unique_ptr<duckdb::LogicalOperator>& root, bool run_again) {
  duckdb::Optimizer optimizer(binder, binder.context);
  // The copy of a CTE is bound anew, and has lost its marks.
  const auto inline_ctes = [&] {
    root = duckdb::CTEInlining(optimizer).Optimize(std::move(root));
    if (run_again) mark_volatile_functions(*root);
  };
  if (run_again) mark_volatile_functions(*root);
  root = optimizer.LowerMandatoryAggregateRewrites(std::move(root));

  // This rule would put DuckDB's private sort keys into our stored state.
  std::erase_if(optimizer.rewriter.rules, [](const duckdb::unique_ptr<duckdb::Rule>& rule) {
    return dynamic_cast<duckdb::OrderedAggregateOptimizer*>(rule.get()) != nullptr;
  });
  optimizer.rewriter.VisitOperator(*root);
  inline_ctes();

  duckdb::FilterPushdown pushdown(optimizer);
  pushdown.CheckMarkToSemi(*root, {});
  root = pushdown.Rewrite(std::move(root));
  root = duckdb::CTEFilterPusher(optimizer).Optimize(std::move(root));
  duckdb::CTEFilterPusher::ClearDependencies(*root);
  inline_ctes();
  root->ResolveOperatorTypes();
}

std::string save_plan(duckdb::ClientContext& context, const duckdb::LogicalOperator& root) {
  duckdb::MemoryStream stream(duckdb::Allocator::Get(context));
  duckdb::SerializationOptions options;
  options.storage_compatibility = duckdb::StorageCompatibility::Latest();
  duckdb::BinarySerializer::Serialize(root, stream, options);
  return {reinterpret_cast<const char*>(stream.GetData()), stream.GetPosition()};
}

BoundQuery load_plan(duckdb::ClientContext& context, const std::string& bytes) {
  duckdb::MemoryStream stream(reinterpret_cast<duckdb::data_ptr_t>(const_cast<char*>(bytes.data())),
                              bytes.size());
  duckdb::bound_parameter_map_t parameters;
  BoundQuery query{
      duckdb::BinaryDeserializer::Deserialize<duckdb::LogicalOperator>(stream, context, parameters),
      duckdb::Binder::CreateBinder(context)};
  query.root->ResolveOperatorTypes();
  query.types = query.root->types;
  query.names.resize(query.types.size());
  return query;
}

BoundQuery bind_query(duckdb::ClientContext& context, const std::string& query,
                      const std::string& ordered_stream, bool is_of_format_1) {
  duckdb::Parser parser(context);
  parser.ParseQuery(query);
  if (parser.statements.size() != 1 ||
      parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT) {
    throw QueryError(
        "a materialized view's query must be one SELECT; for a PIVOT, list its values with IN (...)");
  }
  if (!parser.statements[0]->named_param_map.empty())
    throw QueryError("a materialized view's query cannot have parameters");

  BoundQuery bound = bind_statement(context, *parser.statements[0], Calls::kUnfoldable);
  check_size(bound);
  bound.text = query;
  bound.has_row_order = !ordered_stream.empty();
  if (bound.has_row_order) fix_row_order_of_view(*bound.binder, bound.root, ordered_stream);
  bound.varies_by_row = any_operator(*bound.root, [](duckdb::LogicalOperator& op) {
    return volatile_function_in(op, {.clock = true, .user_functions = true}).has_value();
  });
  bound.is_of_format_1 = is_of_format_1;
  if (!is_of_format_1) share_outer_rows(*bound.root);
  const sql::ClockWatch watch(Calls::kVolatile);
  if (Plan unused; bound.reads_clock) spell_out_ages(Builder(unused, context), *bound.root);
  prepare_file_scans(*bound.root);
  prepare_plan(*bound.binder, bound.root, true);
  if (watch.has_read() && !bound.folded_clock) bound.folded_clock = "now";
  return bound;
}

}  // namespace deltaic::plan
