// A join without a key, in which the clock moves one side of a comparison: `a.ts > now() - b.ttl`. Its pairs
// may be too many to keep, so a `Nearest` stands in for the bound, and the join then has no clock.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// The places of those of a join's conditions that are best met so: one equality, or a low and a high bound
/// on one value, or one of those. None if the join would meet all pairs of a row again at each move.
std::vector<std::size_t> choose_moving_bounds(const Builder& build, const Node& join);

/// Takes such conditions, once the inputs need no more lifting, and gives the join others without the clock.
void lift_moving_bounds(Builder& build, Node& join, const std::vector<Expr>& conditions);

}  // namespace deltaic::plan
