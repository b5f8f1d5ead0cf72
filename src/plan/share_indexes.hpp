#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Gives one index to all inputs of joins that are the same rows of a table by the same key. Each of them is
/// widened to the columns of them all, so call it after pruning.
void share_indexes(Builder& build);

}  // namespace deltaic::plan
