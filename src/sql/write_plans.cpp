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
#include "sql/key_join.hpp"
#include "sql/write_sink.hpp"

namespace deltaic::sql {
namespace {

using duckdb::MergeActionType;

duckdb::unique_ptr<duckdb::Expression> reference(const duckdb::LogicalType& type, std::size_t index) {
  return duckdb::make_uniq<duckdb::BoundReferenceExpression>(type, index);
}

Expressions references(const Types& types, std::size_t first = 0) {
  Expressions result;
  for (const duckdb::LogicalType& type : types) result.push_back(reference(type, first + result.size()));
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
  return {.table = table.id(), .returned = returns_rows ? references(table.GetTypes()) : Expressions()};
}

/// The stored row, with new values in some columns.
Expressions updated_row(duckdb::ClientContext& context, const Types& types, std::size_t stored_row,
                        const duckdb::vector<duckdb::PhysicalIndex>& columns, Expressions values) {
  Expressions row = references(types, stored_row + 1);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::size_t column = columns[i].index;
    row[column] = duckdb::BoundCastExpression::AddCastToType(context, std::move(values[i]), types[column]);
  }
  return row;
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
  plan.actions.push_back({.type = MergeActionType::MERGE_DELETE});
  if (op.return_chunk) {
    const std::size_t id_column = plan.returned.size();
    for (const auto& [id, column] : op.table.GetVirtualColumns()) {
      plan.returned.push_back(reference(column.type, std::min(StoreTable::stored_column(id), id_column)));
    }
  }
  return plan;
}

WritePlan plan_update(duckdb::ClientContext& context, duckdb::LogicalUpdate& op, std::size_t input_columns) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  const Types types = op.table.GetTypes();
  plan.stored_row = input_columns - types.size() - 1;
  plan.is_unordered = !op.return_chunk;
  plan.actions.push_back(
      {.type = MergeActionType::MERGE_UPDATE,
       .values = updated_row(context, types, plan.stored_row, op.columns, std::move(op.expressions))});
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
  // The sink wants the stored row's columns side by side, and the optimizer may have moved them.
  Types types;
  for (const auto& column : op.expressions) types.push_back(column->GetReturnType());
  look_up_joined_keys(context, planner, input);
  Plan& rows =
      planner.Make<duckdb::PhysicalProjection>(types, std::move(op.expressions), input.estimated_cardinality);
  rows.children.push_back(input);
  return planner.Make<WriteSink>(context, op.types, std::move(plan), rows);
}

StoreCatalog::Plan& StoreCatalog::PlanUpdate(duckdb::ClientContext& context, Planner& planner,
                                             duckdb::LogicalUpdate& op, Plan& input) {
  WritePlan plan = plan_update(context, op, input.types.size());
  look_up_joined_keys(context, planner, input);
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

StoreCatalog::Plan& StoreCatalog::PlanMergeInto(duckdb::ClientContext& context, Planner& planner,
                                                duckdb::LogicalMergeInto& op, Plan& input) {
  WritePlan plan = plan_for(op.table, op.return_chunk);
  const Types types = op.table.GetTypes();
  if (op.return_chunk) plan.returned.push_back(reference(duckdb::LogicalType::VARCHAR, types.size() + 1));
  plan.stored_row = op.row_id_start;
  if (op.source_marker.IsValid()) plan.source_marker = op.source_marker.GetIndex();
  for (auto& [match, actions] : op.actions) {
    for (auto& action : actions) {
      Expressions values = std::move(action->expressions);
      if (action->action_type == MergeActionType::MERGE_UPDATE) {
        values = updated_row(context, types, plan.stored_row, action->columns, std::move(values));
      }
      plan.actions.push_back({action->action_type, match, std::move(action->condition), std::move(values)});
    }
  }
  look_up_joined_keys(context, planner, input);
  return planner.Make<WriteSink>(context, op.types, std::move(plan), input);
}

}  // namespace deltaic::sql
