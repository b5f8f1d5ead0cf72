// Takes the clock and the user's functions out of expressions, and gives them nodes of their own. An
// expression may be evaluated again when its row leaves, so it must depend on that row alone.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Whether such calls in this operator of DuckDB's stand where they can be taken out. Only a plain view can
/// keep the pairs of a join that is not inner.
bool can_lift_from(duckdb::LogicalOperator& op, bool is_plain_view);

/// Call it before joins are grouped or lowered.
void lift_calls(Builder& build);

}  // namespace deltaic::plan
