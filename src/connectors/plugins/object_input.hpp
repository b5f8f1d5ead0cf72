#pragma once

#include "connectors/contract/input.hpp"

namespace deltaic::connectors {

/// Reads the objects of a name, a prefix or a glob as files. Its bookmark is a `FileBookmark`.
std::unique_ptr<Input> open_object_input(const SourceSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings);

}  // namespace deltaic::connectors
