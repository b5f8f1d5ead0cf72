#pragma once

#include <string>

#include "plan/node.hpp"

namespace deltaic::plan {

/// For people: a line for each node, with how it is maintained and the state that it keeps.
std::string describe(const Plan& plan);

/// Differs between two plans unless one can take over the other's state. Never zero.
std::uint64_t fingerprint(const Plan& plan);

}  // namespace deltaic::plan
