// Functions whose value can differ between two refreshes although no row has changed.
#pragma once

#include <optional>
#include <string>

#include <duckdb/planner/logical_operator.hpp>

namespace deltaic::plan {

/// Which of them the caller can deal with. It cannot within a lambda.
struct Tolerated {
  /// Those for which `is_clock_call` holds.
  bool clock = false;
  bool user_functions = false;
};

/// The name of such a function in this operator's own expressions.
std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op, Tolerated tolerated = {});

/// Whether it is a call that only gives the present time, in some type.
bool is_clock_call(const duckdb::Expression& expression);

/// Whether nothing but the user's functions makes the operator's own expressions vary, within lambdas too.
bool varies_only_by_user_functions(duckdb::LogicalOperator& op);

/// Labels them all as volatile, which keeps the optimizers from folding the time of planning into the plan.
void mark_volatile_functions(duckdb::LogicalOperator& root);

}  // namespace deltaic::plan
