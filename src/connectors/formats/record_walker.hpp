#pragma once

#include "connectors/contract/block.hpp"
#include "connectors/contract/settings.hpp"
#include "connectors/formats/change_events.hpp"
#include "connectors/formats/csv_layout.hpp"

namespace deltaic::connectors {

/// The columns that tell of a Kafka message itself.
const std::vector<store::Column>& metadata_columns();

/// Gives a row the values of a block's folders.
void show_folder_values(const Block& block, ValueTarget& row);

/// Shows the text records of blocks to a target, in any format. Use one for each thread.
class RecordWalker {
 public:
  explicit RecordWalker(const SourceSettings& settings);

  /// Throws `BadRecord`, perhaps after some of the record was shown.
  void walk(const Block& block, std::size_t record, RowTarget& rows);

 private:
  class WithExtras;

  void walk_record(const Block& block, std::size_t record, RowTarget& rows);
  void walk_cells(std::string_view text, const CsvLayout& layout, ValueTarget& row) const;
  void walk_fields(std::string_view json, ValueTarget& row);
  void walk_tombstone(const Block& block, const Block::Message& message, ValueTarget& row);
  void add_metadata(const Block& block, std::size_t record, ValueTarget& row) const;

  const SourceSettings& settings_;
  /// The numbers of the wanted `metadata_columns`.
  std::vector<std::size_t> metadata_;
  JsonWalker json_;
  std::optional<ChangeEvents> events_;
};

}  // namespace deltaic::connectors
