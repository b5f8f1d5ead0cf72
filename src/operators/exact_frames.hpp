#pragma once

#include <duckdb/planner/expression/bound_window_expression.hpp>

namespace deltaic::operators {

/// Makes a window's sum or average of doubles exact. DuckDB's own rounds as it goes, so a frame's value would
/// depend on where the slice around it happened to start.
void make_exact(duckdb::BoundWindowExpression& function);

}  // namespace deltaic::operators
