#pragma once

#include "connectors/contract/input.hpp"

namespace deltaic::connectors {

/// A file, a glob, a folder, a pipe, or standard input.
std::unique_ptr<Input> open_file_input(const SourceSettings& settings, const std::string& bookmark,
                                       Surroundings& surroundings);

}  // namespace deltaic::connectors
