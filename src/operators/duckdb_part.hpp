#pragma once

#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/planner/logical_operator.hpp>

#include "operators/operator.hpp"

namespace deltaic::operators {

/// Rows for a `LogicalColumnDataGet`. DuckDB spills them to disk if it must.
duckdb::unique_ptr<duckdb::ColumnDataCollection> make_collection(const Step& step, const Types& types);

/// Has DuckDB run a plan, and gives each row with weight +1, as worker zero. A query costs about a
/// millisecond whatever its size, so do not run one for each key.
void run_in_duckdb(const Step& step, duckdb::unique_ptr<duckdb::LogicalOperator> plan, const Consumer& out);
/// The same for a query, whose first columns must have these types.
void run_in_duckdb(const Step& step, const std::string& query, const Types& types, const Consumer& out);

}  // namespace deltaic::operators
