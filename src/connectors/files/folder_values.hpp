#pragma once

#include "connectors/contract/block.hpp"
#include "connectors/contract/settings.hpp"

namespace deltaic::connectors {

/// Hive's partitions: the folders named like `region=north` that hold the file at `path`, in the order of
/// their names. Those below the start of `uri` count, and those right above it.
std::vector<Block::FolderValue> folder_values(const std::string& uri, const std::string& path);

/// Whether the two paths give a column of the source different values, through folders such as `day=1`.
bool is_in_other_partition(const SourceSettings& settings, const std::string& from, const std::string& to);

}  // namespace deltaic::connectors
