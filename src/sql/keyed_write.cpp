#include "sql/keyed_write.hpp"

#include <duckdb/execution/column_binding_resolver.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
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

/// Each row is compared with each value of an `IN` list. For a long one, the optimizer's hash join is
/// quicker.
constexpr std::size_t kLongestKeyedStatement = 4096;

/// The operators of such a statement, from the bottom.
struct KeyedShape {
  duckdb::LogicalGet& scan;
  LogicalOperator& filter;
  /// Its expressions make the input of the write.
  LogicalOperator& projection;
};

LogicalOperator* only_input(LogicalOperator* op, LogicalOperatorType type) {
  return op != nullptr && op->children.size() == 1 && op->children[0]->type == type ? op->children[0].get()
                                                                                    : nullptr;
}

/// Whether it needs nothing but a row. A volatile function, such as `current_query`, may need a running
/// query.
bool needs_only_a_row(const duckdb::unique_ptr<duckdb::Expression>& expression) {
  return !expression->IsVolatile() && !expression->HasParameter() && !expression->HasSubquery();
}

std::optional<KeyedShape> keyed_shape(LogicalOperator& root) {
  using enum LogicalOperatorType;
  if (root.type != LOGICAL_DELETE && root.type != LOGICAL_UPDATE) return std::nullopt;
  LogicalOperator* projection = root.type == LOGICAL_DELETE ? &root : only_input(&root, LOGICAL_PROJECTION);
  LogicalOperator* filter = only_input(projection, LOGICAL_FILTER);
  LogicalOperator* scan = only_input(filter, LOGICAL_GET);
  if (scan == nullptr || !scanned_table(scan->Cast<duckdb::LogicalGet>()) ||
      !std::ranges::all_of(filter->expressions, needs_only_a_row) ||
      !std::ranges::all_of(projection->expressions, needs_only_a_row))
    return std::nullopt;
  return KeyedShape{scan->Cast<duckdb::LogicalGet>(), *filter, *projection};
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

std::optional<std::uint64_t> run_keyed(duckdb::ClientContext& context, store::Transaction& transaction,
                                       LogicalOperator& root, const KeyedShape& shape) {
  root.ResolveOperatorTypes();
  duckdb::ColumnBindingResolver().VisitOperator(root);
  std::vector<std::size_t> columns;
  for (const auto& column : shape.scan.GetColumnIds())
    columns.push_back(StoreTable::stored_column(column.GetPrimaryIndex()));
  std::vector<const duckdb::Expression*> conditions;
  for (auto& condition : shape.filter.expressions) {
    fold_constants(context, condition);
    conditions.push_back(condition.get());
  }
  store::Scan scan(transaction, *transaction.get(scanned_table(shape.scan).value()), columns,
                   store::restrictions_from(conditions, columns));
  if (!scan.add_rows_by_key()) return std::nullopt;

  const WritePlan plan =
      root.type == LogicalOperatorType::LOGICAL_DELETE
          ? plan_delete(root.Cast<duckdb::LogicalDelete>())
          : plan_update(context, root.Cast<duckdb::LogicalUpdate>(), shape.projection.expressions.size());
  Writer writer(context, transaction, plan, nullptr);
  Evaluator project(context, shape.projection.expressions);
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    for (const duckdb::Expression* condition : conditions) {
      duckdb::SelectionVector passed(rows.size());
      rows.Slice(passed, duckdb::ExpressionExecutor(context, *condition).SelectExpression(rows, passed));
      if (rows.size() == 0) return;
    }
    writer.write(project(rows));
  });
  return writer.finish();
}

}  // namespace

std::optional<std::uint64_t> write_by_key(duckdb::ClientContext& context, store::Transaction& transaction,
                                          const duckdb::SQLStatement& statement, Parameters parameters) {
  using enum duckdb::StatementType;
  if ((statement.type != UPDATE_STATEMENT && statement.type != DELETE_STATEMENT) ||
      statement.query.size() > kLongestKeyedStatement)
    return std::nullopt;
  // Whoever watches what is bound may also want to see it optimized.
  if (BindingScope::of(context) != nullptr) return std::nullopt;
  std::optional<std::uint64_t> affected;
  context.RunFunctionInTransaction([&] {
    try {
      duckdb::PreparedStatement::VerifyParameters(parameters, statement.named_param_map);
      duckdb::BoundParameterMap bound_parameters(parameters);
      const auto binder = duckdb::Binder::CreateBinder(context);
      binder->SetParameters(bound_parameters);
      const duckdb::BoundStatement bound = binder->Bind(*statement.Copy());
      if (const auto shape = keyed_shape(*bound.plan))
        affected = run_keyed(context, transaction, *bound.plan, *shape);
    } catch (const duckdb::Exception&) {
      affected.reset();
    }
  });
  return affected;
}

}  // namespace deltaic::sql
