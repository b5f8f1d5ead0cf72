// Brings joins into the form that their operators take.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Moves a `Join`'s equalities to its keys and finds its band, computing their columns in its inputs.
void lower_join(Builder& build, Node& node);

/// Makes an `AsofJoin` of a `Join` whose conditions are equalities and one inequality.
void lower_asof_join(Builder& build, Node& node);

/// Makes a `Threshold` of a lowered `Join` that is one. Which columns it gives must be settled.
void use_threshold(Node& node);

}  // namespace deltaic::plan
