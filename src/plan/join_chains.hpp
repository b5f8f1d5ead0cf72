#pragma once

#include "plan/builder.hpp"
#include "plan/statistics.hpp"

namespace deltaic::plan {

/// Completes each `DeltaJoin` of a plan that has been pruned: the order of probes for each input, the
/// indexes, and which inputs the view keeps for itself.
void plan_chains(Builder& build, Guesses& guesses);

/// In order, and without repeats.
std::vector<store::SharedIndex> indexes_probed(const Plan& plan);

}  // namespace deltaic::plan
