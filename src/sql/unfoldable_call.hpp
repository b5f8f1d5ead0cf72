#pragma once

#include <duckdb/function/scalar_function.hpp>

namespace deltaic::sql {

/// The call that is being bound, such that DuckDB does not put its value in its place. A volatile call would
/// do too, but its alias cannot be used again, and a subquery with one makes DuckDB number the outer rows.
duckdb::unique_ptr<duckdb::Expression> unfoldable_call(duckdb::FunctionBindExpressionInput& input);

}  // namespace deltaic::sql
