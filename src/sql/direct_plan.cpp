#include "sql/direct_plan.hpp"

#include <duckdb/execution/column_binding_resolver.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_expression_get.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include <duckdb/planner/expression/list.hpp>
#include "base/sizes.hpp"
#include "sql/binding.hpp"
#include "sql/clock_watch.hpp"
#include "sql/entries.hpp"
#include "sql/scan_function.hpp"
#include "sql/sequences.hpp"
#include "sql/write_plans.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

/// A volatile function, such as `current_query`, may need a running query.
bool needs_only_a_row(const duckdb::Expression& expression) {
  if (!expression.IsVolatile()) return !expression.HasSubquery();
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION) {
    const auto& call = expression.Cast<duckdb::BoundFunctionExpression>();
    const duckdb::Identifier& name = call.Function().GetName();
    if (is_sequence_function(name) || (call.GetChildren().empty() && reads_clock(name, 0)))
      return !expression.HasSubquery();
  }
  return duckdb::BoundCastExpression::IsCast(expression) &&
         needs_only_a_row(
             duckdb::BoundCastExpression::Child(expression.Cast<duckdb::BoundFunctionExpression>()));
}

bool needs_only_rows(LogicalOperator* op) {
  bool is_so = true;
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      *op,
      [&](duckdb::unique_ptr<duckdb::Expression>* expression) { is_so &= needs_only_a_row(**expression); });
  return is_so;
}

/// The operators of a query, or those below a write, from the bottom. Empty if the plan is not a direct one.
std::vector<LogicalOperator*> direct_inputs(LogicalOperator& root) {
  using enum LogicalOperatorType;
  const bool inserts = root.type == LOGICAL_INSERT;
  std::vector<LogicalOperator*> inputs;
  if (!inserts && root.type != LOGICAL_DELETE && root.type != LOGICAL_UPDATE) inputs.push_back(&root);
  for (LogicalOperator* op = &root; op->children.size() == 1 && op->type != LOGICAL_EXPRESSION_GET;) {
    op = op->children[0].get();
    inputs.insert(inputs.begin(), op);
  }
  const bool has_values = inserts &&
                          dynamic_cast<StoreTable*>(&root.Cast<duckdb::LogicalInsert>().table) != nullptr &&
                          !inputs.empty() && inputs[0]->type == LOGICAL_EXPRESSION_GET &&
                          inputs[0]->children[0]->type == LOGICAL_DUMMY_SCAN;
  const bool has_condition = !inserts && inputs.size() >= 2 && inputs[0]->type == LOGICAL_GET &&
                             scanned_table(inputs[0]->Cast<duckdb::LogicalGet>()) &&
                             inputs[1]->type == LOGICAL_FILTER;
  const auto is_projection = [](const LogicalOperator* op) { return op->type == LOGICAL_PROJECTION; };
  const bool is_direct = (has_values || has_condition) &&
                         std::ranges::all_of(std::span(inputs).subspan(has_values ? 1 : 2), is_projection) &&
                         std::ranges::all_of(inputs, needs_only_rows);
  return is_direct ? inputs : std::vector<LogicalOperator*>();
}

void fold_constants(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::Expression>& expression) {
  if (expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT) return;
  if (duckdb::Value value; expression->IsFoldable() &&
                           duckdb::ExpressionExecutor::TryEvaluateScalar(context, *expression, value)) {
    expression = duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
    return;
  }
  duckdb::ExpressionIterator::EnumerateChildren(
      *expression, [&](duckdb::unique_ptr<duckdb::Expression>& child) { fold_constants(context, child); });
}

}  // namespace

std::unique_ptr<DirectPlan> DirectPlan::of(duckdb::ClientContext& context,
                                           duckdb::unique_ptr<LogicalOperator>& plan) {
  const std::vector<LogicalOperator*> inputs = direct_inputs(*plan);
  if (inputs.empty()) return nullptr;
  auto direct = std::make_unique<DirectPlan>();
  LogicalOperator& root = *(direct->root_ = std::move(plan));
  root.ResolveOperatorTypes();
  duckdb::ColumnBindingResolver().VisitOperator(root);
  if (root.type == LogicalOperatorType::LOGICAL_INSERT) {
    direct->values_ = inputs[0];
    direct->plan_ = plan_insert(root.Cast<duckdb::LogicalInsert>(), inputs.back()->types);
  } else {
    direct->restrict(context, inputs[0]->Cast<duckdb::LogicalGet>(), *inputs[1]);
  }
  for (const LogicalOperator* op : inputs) {
    if (op->type == LogicalOperatorType::LOGICAL_PROJECTION)
      direct->stages_.emplace_back(std::make_unique<Evaluator>(context, op->expressions));
  }
  if (root.type == LogicalOperatorType::LOGICAL_UPDATE)
    direct->plan_ = plan_update(context, root.Cast<duckdb::LogicalUpdate>(), inputs.back()->types.size());
  if (root.type == LogicalOperatorType::LOGICAL_DELETE)
    direct->plan_ = plan_delete(root.Cast<duckdb::LogicalDelete>());
  return direct;
}

void DirectPlan::restrict(duckdb::ClientContext& context, const duckdb::LogicalGet& scan,
                          LogicalOperator& filter) {
  scanned_ = scanned_table(scan).value();
  for (const auto& column : scan.GetColumnIds())
    scanned_columns_.push_back(StoreTable::stored_column(column.GetPrimaryIndex()));
  for (auto& condition : filter.expressions) {
    can_run_again_ &= condition->IsConsistent();
    fold_constants(context, condition);
    add_restrictions(context, scan.bind_data->Cast<ScanData>().table->definition(), *condition,
                     store::by_reference(scanned_columns_), restrictions_);
    stages_.emplace_back(std::make_unique<duckdb::ExpressionExecutor>(context, *condition));
  }
}

std::optional<store::Scan> DirectPlan::find_rows(store::Transaction& transaction) const {
  store::Scan scan(transaction, transaction.get(scanned_), scanned_columns_, restrictions_);
  if (scan.add_rows_by_key()) return scan;
  // A view of few rows keeps no index.
  const store::Object& object = scan.object();
  if (writes() || object.is_on_shards() || object.contents.rows > sizes().inline_rows ||
      object.definition->implied_key.empty())
    return std::nullopt;
  scan.add_current_rows();
  return scan;
}

std::optional<std::uint64_t> DirectPlan::write(duckdb::ClientContext& context,
                                               store::Transaction& transaction) {
  const auto scan = values_ == nullptr ? find_rows(transaction) : std::nullopt;
  if (values_ == nullptr && !scan) return std::nullopt;
  Writer writer(context, transaction, plan_.value(), nullptr);
  Writer::Lane lane(writer);
  const auto take = [&](duckdb::DataChunk& rows) {
    push(rows, [&](duckdb::DataChunk& own) { lane.write(own); });
  };
  if (scan) {
    scan->read_in_order(take);
    return writer.finish();
  }

  const auto& values = values_->Cast<duckdb::LogicalExpressionGet>().expressions;
  duckdb::DataChunk nothing;
  nothing.SetCardinalityUnsafe(1);
  if (values.size() == 1) {
    if (!only_row_) only_row_ = std::make_unique<Evaluator>(context, values[0]);
    take((*only_row_)(nothing));
    return writer.finish();
  }
  duckdb::DataChunk rows;
  rows.Initialize(context, values_->types, values.size());
  for (const Expressions& row : values) rows.Append(Evaluator(context, row)(nothing));
  take(rows);
  return writer.finish();
}

DirectPlan::Rows DirectPlan::read(store::Transaction& transaction) {
  const auto scan = find_rows(transaction);
  if (!scan) return nullptr;
  auto result =
      duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), root_->types);
  scan->read_in_order(
      [&](duckdb::DataChunk& rows) { push(rows, [&](duckdb::DataChunk& own) { result->Append(own); }); });
  return result;
}

void DirectPlan::push(duckdb::DataChunk& given, const Consume& consume) {
  duckdb::DataChunk* rows = &given;
  for (const Stage& stage : stages_) {
    if (const auto* projection = std::get_if<0>(&stage)) {
      rows = &(**projection)(*rows);
      continue;
    }
    duckdb::SelectionVector passed(rows->size());
    const std::size_t count = std::get<1>(stage)->SelectExpression(*rows, passed);
    if (count == 0) return;
    if (count < rows->size()) rows->Slice(passed, count);
  }
  consume(*rows);
}

}  // namespace deltaic::sql
