#pragma once

#include <string>

#include <duckdb.hpp>
#include <duckdb/planner/binder.hpp>

namespace deltaic::engine {

/// Rewrites a plan that is bound but not yet optimized, so that its rows come in one order however DuckDB
/// joins and groups: by its `ORDER BY`, then groups by key, and other rows as their tables have them, the
/// table `stream` first. A `LIMIT` takes the first rows in that order.
void fix_row_order(duckdb::Binder& binder, duckdb::unique_ptr<duckdb::LogicalOperator>& plan,
                   const std::string& stream);

}  // namespace deltaic::engine
