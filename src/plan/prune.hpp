#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Leaves each node giving only the columns that are read above it, and removes what computes none of them.
/// An index holds just the columns of its rows, so this is what keeps state small.
void prune(Plan& plan);

}  // namespace deltaic::plan
