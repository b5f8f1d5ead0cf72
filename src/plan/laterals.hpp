// DuckDB runs `FROM t, unnest(t.tags)` on the distinct outer values, and joins the results back. That keeps
// both sides, where a function applied to each row keeps nothing.
#pragma once

#include <duckdb/planner/logical_operator.hpp>

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Keeps DuckDB from copying the outer rows' plan for each side of such a join, which would hide that they
/// are the same rows.
void share_outer_rows(duckdb::LogicalOperator& root);

/// Takes such a join away.
void apply_to_outer_rows(Builder& build, NodePtr& node);

}  // namespace deltaic::plan
