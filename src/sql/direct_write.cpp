#include "sql/direct_write.hpp"

#include <duckdb/execution/column_binding_resolver.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_expression_get.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "sql/binding.hpp"
#include "sql/entries.hpp"
#include "sql/scan_function.hpp"
#include "sql/write_plans.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

/// Whether its expressions need nothing but a row. A volatile function, such as `current_query`, may need a
/// running query.
bool needs_only_rows(LogicalOperator& op) {
  bool is_so = true;
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      op, [&](duckdb::unique_ptr<duckdb::Expression>* expression) {
        is_so &= !(*expression)->IsVolatile() && !(*expression)->HasSubquery();
      });
  return is_so;
}

/// The operators below the write, from the bottom. Empty if they are not those of a direct one.
std::vector<LogicalOperator*> direct_inputs(LogicalOperator& root) {
  using enum LogicalOperatorType;
  std::vector<LogicalOperator*> inputs;
  for (LogicalOperator* op = &root; op->children.size() == 1 && op->type != LOGICAL_EXPRESSION_GET;) {
    op = op->children[0].get();
    inputs.insert(inputs.begin(), op);
  }
  const auto is_projection = [](const LogicalOperator* op) { return op->type == LOGICAL_PROJECTION; };
  const auto has_only_projections_after = [&](std::size_t count) {
    return std::ranges::all_of(std::span(inputs).subspan(count), is_projection);
  };
  const bool inserts = root.type == LOGICAL_INSERT && !inputs.empty() &&
                       inputs[0]->type == LOGICAL_EXPRESSION_GET &&
                       inputs[0]->children[0]->type == LOGICAL_DUMMY_SCAN && has_only_projections_after(1);
  const bool changes = (root.type == LOGICAL_DELETE || root.type == LOGICAL_UPDATE) && inputs.size() >= 2 &&
                       inputs[0]->type == LOGICAL_GET &&
                       scanned_table(inputs[0]->Cast<duckdb::LogicalGet>()) &&
                       inputs[1]->type == LOGICAL_FILTER && has_only_projections_after(2);
  const bool is_ours =
      changes || (inserts && dynamic_cast<StoreTable*>(&root.Cast<duckdb::LogicalInsert>().table));
  if (!is_ours || !std::ranges::all_of(inputs, [](LogicalOperator* op) { return needs_only_rows(*op); }))
    return {};
  return inputs;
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

std::unique_ptr<DirectWrite> DirectWrite::of(duckdb::ClientContext& context,
                                             duckdb::unique_ptr<LogicalOperator>& plan) {
  const std::vector<LogicalOperator*> inputs = direct_inputs(*plan);
  if (inputs.empty()) return nullptr;
  auto direct = std::make_unique<DirectWrite>();
  LogicalOperator& root = *(direct->root_ = std::move(plan));
  root.ResolveOperatorTypes();
  duckdb::ColumnBindingResolver().VisitOperator(root);
  direct->source_ = inputs[0];
  direct->stages_.assign(inputs.begin() + 1, inputs.end());
  if (root.type == LogicalOperatorType::LOGICAL_INSERT) {
    direct->plan_ = plan_insert(root.Cast<duckdb::LogicalInsert>(), inputs.back()->types);
    return direct;
  }

  for (const auto& column : inputs[0]->Cast<duckdb::LogicalGet>().GetColumnIds())
    direct->scanned_columns_.push_back(StoreTable::stored_column(column.GetPrimaryIndex()));
  std::vector<const duckdb::Expression*> conditions;
  for (auto& condition : inputs[1]->expressions) {
    direct->can_run_again_ &= condition->IsConsistent();
    fold_constants(context, condition);
    conditions.push_back(condition.get());
  }
  direct->restrictions_ = store::restrictions_from(conditions, direct->scanned_columns_);
  if (root.type == LogicalOperatorType::LOGICAL_UPDATE) {
    direct->plan_ = plan_update(context, root.Cast<duckdb::LogicalUpdate>(), inputs.back()->types.size());
  } else {
    direct->plan_ = plan_delete(root.Cast<duckdb::LogicalDelete>());
    direct->stages_.push_back(&root);
  }
  return direct;
}

std::optional<std::uint64_t> DirectWrite::run(duckdb::ClientContext& context,
                                              store::Transaction& transaction) const {
  if (source_->type == LogicalOperatorType::LOGICAL_GET) {
    store::Scan scan(transaction, *transaction.get(plan_.table), scanned_columns_, restrictions_);
    if (!scan.add_rows_by_key()) return std::nullopt;
    Writer writer(context, transaction, plan_, nullptr);
    scan.read_in_order([&](duckdb::DataChunk& rows) { write(context, rows, 0, writer); });
    return writer.finish();
  }
  const auto& values = source_->Cast<duckdb::LogicalExpressionGet>().expressions;
  Writer writer(context, transaction, plan_, nullptr);
  duckdb::DataChunk nothing;
  nothing.SetCardinalityUnsafe(1);
  if (values.size() == 1) {
    write(context, Evaluator(context, values[0])(nothing), 0, writer);
    return writer.finish();
  }
  duckdb::DataChunk rows;
  rows.Initialize(context, source_->types, values.size());
  for (const Expressions& row : values) rows.Append(Evaluator(context, row)(nothing));
  write(context, rows, 0, writer);
  return writer.finish();
}

void DirectWrite::write(duckdb::ClientContext& context, duckdb::DataChunk& rows, std::size_t stage,
                        Writer& writer) const {
  if (stage == stages_.size()) return writer.write(rows);
  const Expressions& expressions = stages_[stage]->expressions;
  if (stages_[stage]->type != LogicalOperatorType::LOGICAL_FILTER)
    return write(context, Evaluator(context, expressions)(rows), stage + 1, writer);
  for (const auto& condition : expressions) {
    duckdb::SelectionVector passed(rows.size());
    rows.Slice(passed, duckdb::ExpressionExecutor(context, *condition).SelectExpression(rows, passed));
    if (rows.size() == 0) return;
  }
  write(context, rows, stage + 1, writer);
}

}  // namespace deltaic::sql
