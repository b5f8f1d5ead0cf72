#pragma once

#include <duckdb/planner/operator/logical_delete.hpp>
#include <duckdb/planner/operator/logical_update.hpp>

#include <duckdb/planner/operator/logical_insert.hpp>
#include "sql/writer.hpp"

namespace deltaic::sql {

/// Its input is the columns that are not generated.
WritePlan plan_insert(duckdb::LogicalInsert& op, const Types& input);

/// Its input is that of the operator, whose columns must be resolved.
WritePlan plan_delete(duckdb::LogicalDelete& op);
/// Takes the operator's expressions, whose columns must be resolved. Its input is that of the operator.
WritePlan plan_update(duckdb::ClientContext& context, duckdb::LogicalUpdate& op, std::size_t input_columns);

}  // namespace deltaic::sql
