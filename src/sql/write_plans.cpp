// Turns each of DuckDB's writing statements into a plan for the one sink.
#include "sql/write_plans.hpp"

#include <duckdb/execution/operator/projection/physical_projection.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/operator/logical_create_table.hpp>
#include <duckdb/planner/operator/logical_insert.hpp>
#include <duckdb/planner/operator/logical_merge_into.hpp>

#include "sql/definitions.hpp"
#include "sql/entries.hpp"
#include "sql/errors.hpp"
#include "sql/write_sink.hpp"

namespace deltaic::sql {
namespace {

using duckdb::MergeActionType;

duckdb::unique_ptr<duckdb::Expression> reference(const duckdb::LogicalType& type, std::size_t index) {
  return duckdb::make_uniq<duckdb::BoundReferenceExpression>(type, index);
}

Expressions references(const Types& types) {
  Expressions result;
  for (const duckdb::LogicalType& type : types) result.push_back(reference(type, result.size()));
  return result;
}

WritePlan plan_for(duckdb::TableCatalogEntry& entry, bool returns_rows) {
  const auto& table = entry.Cast<StoreTable>();
  if (table.definition().is_source()) {
    throw_into_duckdb(
        QueryError(table.definition().name.to_string() + " is a source, which only its connector writes"));
  }
  if (!table.definition().kind.is<store::Table>()) {
    throw_into_duckdb(QueryError(table.definition().name.to_string() + " is a " +
                                 table.definition().kind.name() +
                                 ", which only its query writes; change the tables that it reads"));
  }
  WritePlan plan{.table = table.id()};
  for (const std::size_t column :
       returns_rows ? table.definition().written_columns() : std::vector<std::size_t>())
    plan.returned.push_back(reference(table.definition().columns[column].type, column));
  return plan;
}

const store::Definition& definition_of(duckdb::TableCatalogEntry& table) {
  return table.Cast<StoreTable>().definition();
}

/// DuckDB numbers only the columns that are not generated.
void set_columns(duckdb::ClientContext& context, const store::Definition& table,
                 const duckdb::vector<duckdb::PhysicalIndex>& columns, WriteAction& update) {
  const std::vector<std::size_t> written = table.written_columns();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const duckdb::LogicalType& type =
        table.columns[update.columns.emplace_back(written[columns[i].index])].type;
    update.values[i] = duckdb::BoundCastExpression::AddCastToType(context, std::move(update.values[i]), type);
  }
}

}  // namespace

WritePlan plan_insert(duckdb::LogicalInsert& op, const Types& input) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  plan.actions.push_back({.values = references(input)});
  return plan;
}

WritePlan plan_delete(duckdb::LogicalDelete& op) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  plan.is_unordered = !op.return_chunk;
  plan.stored_row = op.expressions[0]->Cast<duckdb::BoundReferenceExpression>().Index();
  plan.actions.push_back({.type = MergeActionType::MERGE_DELETE});
  if (op.return_chunk)
    plan.returned.push_back(reference(duckdb::LogicalType::ROW_TYPE, definition_of(op.table).columns.size()));
  return plan;
}

WritePlan plan_update(duckdb::ClientContext& context, duckdb::LogicalUpdate& op, std::size_t input_columns) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  plan.stored_row = input_columns - 1;
  plan.is_unordered = !op.return_chunk;
  plan.actions.push_back({.type = MergeActionType::MERGE_UPDATE, .values = std::move(op.expressions)});
  set_columns(context, definition_of(op.table), op.columns, plan.actions.back());
  return plan;
}

StoreCatalog::Plan& StoreCatalog::PlanCreateTableAs(duckdb::ClientContext& context, Planner& planner,
                                                    duckdb::LogicalCreateTable& op, Plan& input) {
  const duckdb::CreateTableInfo& info = op.info->Base();
  const store::Name name{op.schema.name.GetIdentifierName(), info.GetTableName().GetIdentifierName()};
  WritePlan plan{.create = called_by_duckdb([&] { return table_definition(context, name, info); }),
                 .or_replace = info.on_conflict == duckdb::OnCreateConflict::REPLACE_ON_CONFLICT,
                 .is_unordered = !Planner::PreserveInsertionOrder(context, input)};
  const Types types = plan.create->types();
  Expressions values = references(input.types);
  for (std::size_t i = 0; i < types.size(); ++i) {
    values[i] = duckdb::BoundCastExpression::AddCastToType(context, std::move(values[i]), types[i]);
  }
  plan.actions.push_back({.values = std::move(values)});
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

StoreCatalog::Plan& StoreCatalog::PlanInsert(duckdb::ClientContext& context, Planner& planner,
                                             duckdb::LogicalInsert& op, duckdb::optional_ptr<Plan> input) {
  Plan& rows = op.column_index_map.empty() ? *input : planner.ResolveDefaultsProjection(op, *input);
  WritePlan plan = plan_insert(op, rows.types);
  plan.is_sync = Session::of(context).synced_table == plan.table;
  plan.is_unordered = !Planner::PreserveInsertionOrder(context, rows);
  return planner.Make<WriteSink>(context, op.types, std::move(plan), rows);
}

StoreCatalog::Plan& StoreCatalog::PlanDelete(duckdb::ClientContext& context, Planner& planner,
                                             duckdb::LogicalDelete& op, Plan& input) {
  WritePlan plan = plan_delete(op);
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

StoreCatalog::Plan& StoreCatalog::PlanUpdate(duckdb::ClientContext& context, Planner& planner,
                                             duckdb::LogicalUpdate& op, Plan& input) {
  WritePlan plan = plan_update(context, op, input.types.size());
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

StoreCatalog::Plan& StoreCatalog::PlanMergeInto(duckdb::ClientContext& context, Planner& planner,
                                                duckdb::LogicalMergeInto& op, Plan& input) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  const store::Definition& table = definition_of(op.table);
  if (op.return_chunk)
    plan.returned.push_back(reference(duckdb::LogicalType::VARCHAR, table.columns.size() + 1));
  plan.stored_row = op.row_id_start;
  if (op.source_marker.IsValid()) plan.source_marker = op.source_marker.GetIndex();
  for (auto& [match, actions] : op.actions) {
    for (auto& action : actions) {
      plan.actions.push_back(
          {action->action_type, match, std::move(action->condition), std::move(action->expressions)});
      if (action->action_type == MergeActionType::MERGE_UPDATE)
        set_columns(context, table, action->columns, plan.actions.back());
    }
  }
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

}  // namespace deltaic::sql
