#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Differs between two plans unless one can take over the other's state. It is even, and never zero.
std::uint64_t fingerprint(const Plan& plan);

/// The odd number that format 1 stored for this plan, by which a view of then is found to fit its state.
std::uint64_t format_1_fingerprint(const Plan& plan);

}  // namespace deltaic::plan
