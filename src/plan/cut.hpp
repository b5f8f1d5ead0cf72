// Cuts a plan for a store with shards. Each node runs where its rows are for as long as it needs no others.
// Where it does, an `Exchange` goes below it. Every member makes the same plan, and runs its own parts.
#pragma once

#include "plan/builder.hpp"
#include "plan/planner.hpp"
#include "plan/statistics.hpp"

namespace deltaic::plan {

bool scans_split_object(const Plan& plan);

/// Why the shards can run no part of such a plan, as a phrase for users. Empty if they can.
std::string why_not_cut(const Plan& plan, const store::Kind& kind);

/// Adds the exchanges. Call it before joins are grouped and ordered.
void cut_plan(Builder& build, Guesses& guesses, const store::Member& member, const Choices& choices);

/// Call once the plan is pruned, whether it was cut or not. Has aggregates and top-N reduce their rows before
/// an exchange, and gives each exchange its round.
void finish_cut(Builder& build);

}  // namespace deltaic::plan
