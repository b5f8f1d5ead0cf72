#pragma once

#include <string>

#include "plan/node.hpp"

namespace deltaic::plan {

/// For people: a line for each node, with how it is maintained and the state that it keeps.
std::string describe(const Plan& plan);

}  // namespace deltaic::plan
