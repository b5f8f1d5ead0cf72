#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// For a condition of an inner join with one row, such as DuckDB makes of `v > ALL (…)`. Gives each
/// inequality inside it a threshold of its own, and leaves the join only what is true or false of that row.
/// The other rows then need not all be tested again when a value in it changes.
void compare_with_single_row(Builder& build, NodePtr& rows, NodePtr& single, Expr& condition);

}  // namespace deltaic::plan
