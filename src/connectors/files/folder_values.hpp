#pragma once

#include "connectors/contract/block.hpp"

namespace deltaic::connectors {

/// Hive's partitions: the folders named like `region=north` that hold the file at `path`, in the order of
/// their names. Those below the start of `uri` count, and those right above it.
std::vector<Block::FolderValue> folder_values(const std::string& uri, const std::string& path);

}  // namespace deltaic::connectors
