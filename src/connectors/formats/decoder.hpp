#pragma once

#include "connectors/contract/schema.hpp"
#include "connectors/formats/column_writer.hpp"
#include "connectors/formats/record_walker.hpp"

namespace deltaic::connectors {

/// A record that did not become a row.
struct Fault {
  /// Its number in the block.
  std::size_t record = 0;
  BadRecord::Cause cause = BadRecord::Cause::kMalformed;
  std::string reason;
  /// Such as `orders.csv line 7`.
  std::string position;
  /// The record as JSON: itself if it is that, and else its text as a string.
  std::string json;
};

/// The rows of one block, in its order.
struct Decoded {
  store::Chunks rows;
  /// For a source with a key: whether each row is there only to delete its key. For a database's table
  /// without one: whether it is retracted.
  std::vector<bool> deletes;
  /// What orders a row among those of other partitions.
  struct Stamp {
    std::int32_t partition = 0;
    /// Its message's timestamp.
    std::int64_t sent = 0;
    LogPlace logged;
  };
  /// For a topic's source with a key: one for each row.
  std::vector<Stamp> stamps;
  std::vector<Fault> faults;
  Sightings sightings;
  /// The numbers of the columns that none of its records has, not even as NULL.
  std::vector<std::size_t> absent;

  /// Rows are numbered through the block. One that depends on an earlier row, or may be half of a change
  /// of key.
  struct Partial {
    std::size_t row = 0;
    std::size_t record = 0;
    /// The columns in which it has NULL for a value that did not change.
    std::vector<std::size_t> kept;
    /// See `RowTarget::link_row`.
    std::optional<std::string> change;
    /// See `RowTarget::claim_value`.
    std::vector<std::size_t> claimed;
    bool needs_row = false;
    /// See `RowTarget::expect_row` and `end_snapshot`.
    bool expects_row = false;
    bool ends_snapshot = false;
  };
  /// In order.
  std::vector<Partial> partials;
  /// The numbers of the rows that stand for a truncate. Each is a delete without a key.
  std::vector<std::size_t> truncates;
};

Fault fault_of(const Block& block, std::size_t record, const BadRecord& bad, duckdb::ClientContext& context);

/// Turns blocks into rows of a schema. Use one for each thread. Its arguments must outlive it.
class Decoder final : private RowTarget {
 public:
  Decoder(const SourceSettings& settings, const Schema& schema, duckdb::ClientContext& context);

  /// A header that lacks a declared column is an `InputError`.
  Decoded decode(const Block& block);

 private:
  void check_names(const Block& block, const std::vector<std::string>& names) const;
  void decode_record(const Block& block, std::size_t record);
  void convert(const Block& block, duckdb::DataChunk& given, std::size_t first);
  /// Sets the columns that folders give, and returns why it cannot.
  std::optional<std::string> add_folder_values(const Block& block, duckdb::DataChunk& rows, std::size_t size);
  std::optional<std::string> missing_value(duckdb::DataChunk& rows, std::size_t row, bool deletes) const;
  void end_chunk();

  ValueTarget& begin_row(bool deletes) override;
  void end_row() override;
  void declare(const std::vector<store::Column>& columns) override;
  bool has_column(std::string_view key) override { return writer_.find(key) < types_.size(); }
  duckdb::LogicalType column_type(std::string_view key) override { return types_[writer_.find(key)]; }
  void truncate() override;
  void keep_value(std::string_view key) override;
  void place_change(const LogPlace& place) override { logged_ = place; }
  void claim_value(std::string_view key, bool needs_row) override;
  void expect_row() override { partial_.expects_row = true; }
  void end_snapshot() override { partial_.ends_snapshot = true; }
  void link_row(std::string_view change) override { partial_.change = change; }

  const SourceSettings& settings_;
  const Schema& schema_;
  duckdb::ClientContext& context_;
  Types types_;
  /// The columns that cannot be NULL.
  std::vector<std::size_t> required_;
  /// By column: what a record that lacks it has there, unless that is NULL.
  std::vector<std::pair<std::size_t, duckdb::Value>> defaults_;
  RecordWalker walker_;
  FieldsWriter writer_;

  Decoded decoded_;
  std::unique_ptr<duckdb::DataChunk> chunk_;
  std::size_t rows_ = 0;
  std::size_t capacity_ = 0;
  bool deletes_ = false;
  Decoded::Partial partial_;
  LogPlace logged_;
};

}  // namespace deltaic::connectors
