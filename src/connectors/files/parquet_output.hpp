#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// One file that each delivery replaces, or a folder to which each adds files.
std::unique_ptr<Output> open_parquet_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings);

}  // namespace deltaic::connectors
