#pragma once

#include <duckdb/execution/physical_plan_generator.hpp>

namespace deltaic::sql {

/// Makes an upsert, or any write that joins on a primary key, cost look-ups and not a scan.
///
/// A hash join reads its build side first. Where its probe side scans a table, the conditions cover that
/// table's key, and rows without a match are dropped, the build side's keys are noted as they pass, and the
/// scan then fetches only those rows.
void look_up_joined_keys(duckdb::ClientContext& context, duckdb::PhysicalPlanGenerator& planner,
                         duckdb::PhysicalOperator& plan);

}  // namespace deltaic::sql
