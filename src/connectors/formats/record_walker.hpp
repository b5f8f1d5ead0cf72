#pragma once

#include "connectors/block.hpp"
#include "connectors/formats/json_walker.hpp"
#include "connectors/settings.hpp"

namespace deltaic::connectors {

/// What a record becomes: usually one row, and in a change event up to two.
class RowTarget {
 public:
  virtual ~RowTarget() = default;
  /// The target has begun an object. With `deletes`, the row is there only for its key.
  virtual ValueTarget& begin_row(bool deletes) = 0;
  virtual void end_row() = 0;
};

/// The columns that tell of a Kafka message itself.
const std::vector<store::Column>& metadata_columns();

/// Shows the text records of blocks to a target, in any format. Use one for each thread.
class RecordWalker {
 public:
  explicit RecordWalker(const SourceSettings& settings);

  /// Throws `BadRecord`, perhaps after some of the record was shown.
  void walk(const Block& block, std::size_t record, RowTarget& rows);

 private:
  void walk_fields(std::string_view json, ValueTarget& row);
  void walk_tombstone(const Block& block, const Block::Message& message, ValueTarget& row);
  void add_metadata(const Block& block, std::size_t record, ValueTarget& row) const;

  const SourceSettings& settings_;
  /// The numbers of the wanted `metadata_columns`.
  std::vector<std::size_t> metadata_;
  JsonWalker json_;
};

}  // namespace deltaic::connectors
