// From a query's text to DuckDB's bound plan, in a form that holds for all future rows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/logical_operator.hpp>

#include "zset/batch.hpp"

namespace deltaic::plan {

struct BoundQuery {
  duckdb::unique_ptr<duckdb::LogicalOperator> root;
  duckdb::shared_ptr<duckdb::Binder> binder;
  std::vector<std::string> names;
  Types types;
};

/// Binds one `SELECT`, decorrelates it, simplifies its expressions and pushes its filters down. Nothing that
/// it does depends on the rows in the tables or on the clock. The context must be in a transaction.
BoundQuery bind_query(duckdb::ClientContext& context, const std::string& query);

/// The name of a function in this operator's own expressions whose value is not fixed by its arguments.
std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op);

}  // namespace deltaic::plan
