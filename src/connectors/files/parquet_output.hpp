#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// One file that each delivery replaces, or a folder to which each adds files.
std::unique_ptr<Output> open_parquet_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings);

/// Only writes one delivery into a local folder, as `NAME.parquet` or as partitions of files named so.
std::unique_ptr<Output> open_parquet_draft(const SinkSettings& settings, const std::string& folder,
                                           const std::string& name, Surroundings& surroundings);

}  // namespace deltaic::connectors
