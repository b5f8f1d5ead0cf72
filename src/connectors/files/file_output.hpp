#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// A file, which a crash leaves as if it had not happened; or a pipe or standard output, which may get a
/// delivery twice.
std::unique_ptr<Output> open_file_output(const SinkSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings);

}  // namespace deltaic::connectors
