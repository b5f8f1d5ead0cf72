#pragma once

#include "store/catalog/object.hpp"
#include "store/catalog/origin.hpp"

namespace deltaic::connectors {

struct CsvLayout;
class RecordFormat;

/// simdjson may read this far past the end of a record.
inline constexpr std::size_t kBlockPadding = 64;
inline constexpr std::size_t kLongestRecord = std::size_t{64} << 20;

/// Whole records from one file, partition or table, in their order: as text, or else as typed rows. For a
/// source with a key, a block may have those of several partitions.
struct Block {
  struct Span {
    std::uint32_t start = 0;
    std::uint32_t size = 0;
  };
  struct Record {
    Span text;
    /// Its line, or its offset.
    std::uint64_t place = 0;
  };
  /// What Kafka tells about a record beside its text.
  struct Message {
    std::optional<Span> key;
    /// In milliseconds; negative if there is none.
    std::int64_t timestamp = -1;
    std::int32_t partition = 0;
    /// That of the leader which wrote it; negative if there is none.
    std::int32_t epoch = -1;
    bool is_tombstone = false;
  };

  /// What precedes a place in a message, such as `orders.csv line` or `orders partition`.
  std::string origin;
  std::size_t partition = 0;
  /// Its file, if it is from one, and whether it has that file's first records.
  store::Origin file;
  bool starts_file = false;

  /// Ends with `kBlockPadding` bytes that belong to no record.
  std::string bytes;
  std::vector<Record> records;
  /// Empty, or one for each record.
  std::vector<Message> messages;
  /// Whether its topic may keep only the last message of each key.
  bool is_compacted = false;
  /// Both are null for JSON.
  std::shared_ptr<const CsvLayout> layout;
  std::shared_ptr<const RecordFormat> format;

  /// Of a `DatabaseInput`: the number of its table, and whether it has rows of that, or else changes.
  std::size_t table = 0;
  bool is_snapshot = false;

  /// What the names of its file's folders say, as in `region=north`. Each holds for all its records, in place
  /// of any value of theirs.
  struct FolderValue {
    std::string name;
    std::optional<std::string> text;
  };
  std::vector<FolderValue> folder_values;

  /// Not empty if the block has typed rows.
  std::vector<store::Column> columns;
  store::Chunks rows;
  std::uint64_t first_row = 0;
  /// Those rows are taken away, and not added.
  bool retracts = false;

  std::string_view text(Span span) const { return {bytes.data() + span.start, span.size}; }
  /// As a message names it.
  std::string position(std::size_t record) const {
    return origin + " " + (messages.empty() ? "" : std::to_string(messages[record].partition) + " offset ") +
           std::to_string(records[record].place);
  }
  /// Its file or topic, as a message names it.
  std::string place() const { return origin.substr(0, origin.rfind(' ')); }
  /// Adds text to `bytes`.
  Span keep(std::string_view text) {
    bytes += text;
    return {static_cast<std::uint32_t>(bytes.size() - text.size()), static_cast<std::uint32_t>(text.size())};
  }
  void pad() { bytes.append(kBlockPadding, ' '); }
};

}  // namespace deltaic::connectors
