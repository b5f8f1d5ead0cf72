#pragma once

#include "connectors/contract/schema.hpp"
#include "connectors/formats/record_walker.hpp"
#include "connectors/formats/shape.hpp"

namespace deltaic::connectors {

/// Finds columns for the records that it is shown. It passes over malformed ones, which decoding reports.
class Inference final : private RowTarget {
 public:
  /// It reads them by `known`, for a source that has `columns` so far.
  Inference(const SourceSettings& settings, Spellings known, std::vector<store::Column> columns = {})
      : settings_(settings),
        columns_(std::move(columns)),
        walker_(settings),
        context_{settings, std::move(known)},
        root_(context_, "", kMostColumns) {}

  void observe(const Block& block);
  void observe(const Block& block, std::size_t record);

  std::uint64_t records() const { return records_; }
  /// Where the first malformed record was and why, or empty.
  const std::string& first_fault() const { return first_fault_; }
  /// Whether some value can be read in two ways, and none has told which.
  bool is_ambiguous() const;
  bool has_column_without_values() const;
  /// The known spellings, with what the records have added. `schema` has the columns so far.
  Spellings spellings(const Schema& schema) const;
  /// Whether those would give the records other types, so that a new inference must see them again.
  bool has_misread() const;

  /// `schema` with the columns that it lacks. With `widens` the types of its others may change too, and only
  /// columns that have a value are added. Too many columns are an `InputError`.
  Schema extend(Schema schema, bool widens, const Warn& warn) const;

 private:
  ValueTarget& begin_row(bool deletes) override;
  void end_row() override {}
  void declare(const std::vector<store::Column>& columns) override;
  bool has_column(std::string_view key) override;
  duckdb::LogicalType column_type(std::string_view key) override;
  duckdb::LogicalType first_type(const Shape& field, const Schema& schema, const Warn& warn) const;

  const SourceSettings& settings_;
  std::vector<store::Column> columns_;
  RecordWalker walker_;
  Shape::Context context_;
  Shape root_;
  Discard discard_;
  /// The types that came with the records, as known types and by their own keys.
  std::vector<store::Column> declared_;
  std::vector<store::Column> last_declared_;
  std::uint64_t records_ = 0;
  std::string first_fault_;
};

}  // namespace deltaic::connectors
