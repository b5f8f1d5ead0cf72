// What a recursive term tells of whether its recursion will end.
#pragma once

#include <duckdb/planner/operator/logical_recursive_cte.hpp>

#include "plan/node.hpp"

namespace deltaic::plan {

/// Whether it ends on any data: it is a `UNION` that computes no value from its own rows.
bool is_sure_to_end(duckdb::LogicalRecursiveCTE& cte);

/// For a term that reads its CTE once. Nothing unless it goes row by row, and a cycle would never end.
std::optional<Recursion::Steering> find_steering(const Plan& plan, const Recursion& recursion,
                                                 const Node& term);

}  // namespace deltaic::plan
