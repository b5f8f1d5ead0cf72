#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// Writes one object, or new objects below a prefix, in any format that a file can have.
std::unique_ptr<Output> open_object_output(const SinkSettings& settings, const std::string& bookmark,
                                           Surroundings& surroundings);

}  // namespace deltaic::connectors
