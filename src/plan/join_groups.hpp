#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Gathers joins on equalities into `DeltaJoin`s, wherever one of their inputs is stored rows. It goes by the
/// query alone, and leaves the other joins to `order_joins`.
void group_joins(Builder& build);

}  // namespace deltaic::plan
