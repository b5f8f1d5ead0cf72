#pragma once

#include <unordered_map>

#include "connectors/contract/input.hpp"
#include "connectors/contract/schema.hpp"

namespace deltaic::streams {

/// A file that is listed but not yet read holds the watermark back to the time of its first record, so that
/// files which are there together cannot make each other late.
class FileHolds {
 public:
  FileHolds() = default;
  /// Call after the input has looked. The schema must have an event time.
  FileHolds(connectors::Input& input, const connectors::SourceSettings& settings,
            const connectors::Schema& schema, duckdb::ClientContext& context);

  /// The earliest first time of the files after that of the block.
  store::Time after(const connectors::Block& block) const;

 private:
  /// By the origin of a file's blocks.
  std::unordered_map<std::string, store::Time> holds_;
  store::Time earliest_ = store::kEndOfTime;
};

}  // namespace deltaic::streams
