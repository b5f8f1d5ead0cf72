#pragma once

#include "connectors/formats/column_writer.hpp"
#include "connectors/formats/record_walker.hpp"
#include "connectors/schema.hpp"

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
  /// For a source with a key: whether each row is there only to delete its key.
  std::vector<bool> deletes;
  std::vector<Fault> faults;
};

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
  std::optional<std::string> missing_value(duckdb::DataChunk& rows, std::size_t row, bool deletes) const;
  void end_chunk();

  ValueTarget& begin_row(bool deletes) override;
  void end_row() override;

  const SourceSettings& settings_;
  const Schema& schema_;
  duckdb::ClientContext& context_;
  Types types_;
  /// The columns that cannot be NULL.
  std::vector<std::size_t> required_;
  RecordWalker walker_;
  FieldsWriter writer_;

  Decoded decoded_;
  std::unique_ptr<duckdb::DataChunk> chunk_;
  std::size_t rows_ = 0;
  std::size_t capacity_ = 0;
  bool deletes_ = false;
};

}  // namespace deltaic::connectors
