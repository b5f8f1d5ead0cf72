#pragma once

#include <duckdb/planner/logical_operator.hpp>
#include <functional>

namespace deltaic::sql {

/// The plan of a statement that gives no rows, for work that DuckDB has no operator for. It may throw our
/// errors.
duckdb::unique_ptr<duckdb::LogicalOperator> plan_action(std::function<void(duckdb::ClientContext&)> action);

}  // namespace deltaic::sql
