#pragma once

#include <duckdb/planner/logical_operator.hpp>

namespace deltaic::sql {

/// Makes a join of a few rows with a table, on one of its keys or indexes, cost look-ups and not a scan.
///
/// A join reads its build side first. Where its probe side scans a table, the conditions cover an index, and
/// rows without a match are dropped, the hashes of the build side's keys are noted as they pass. The scan
/// then fetches only those rows. Call it on a plan that has been optimized.
void look_up_joined_keys(duckdb::ClientContext& context, duckdb::LogicalOperator& plan);

}  // namespace deltaic::sql
