// Functions whose value can differ between two refreshes although no row has changed.
#pragma once

#include <optional>
#include <string>

#include <duckdb/planner/logical_operator.hpp>

namespace deltaic::plan {

/// The name of such a function in this operator's own expressions.
std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op);

/// Labels them all as volatile, which keeps the optimizers from folding the time of planning into the plan.
void mark_volatile_functions(duckdb::LogicalOperator& root);

}  // namespace deltaic::plan
