// A join that is not inner, turned into one on keys alone and an inner join that finds its pairs. Operators
// with state can then stand above the inner join, and decide which pairs count.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Returns the place of the inner join, which has all the conditions.
NodePtr& separate_pairs(Builder& build, NodePtr& join);

}  // namespace deltaic::plan
