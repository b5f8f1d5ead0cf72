#pragma once

#include "connectors/formats/record_walker.hpp"
#include "connectors/formats/shape.hpp"
#include "connectors/schema.hpp"

namespace deltaic::connectors {

/// Finds columns for the records that it is shown. It passes over malformed ones, which decoding reports.
class Inference final : private RowTarget {
 public:
  explicit Inference(const SourceSettings& settings)
      : settings_(settings), walker_(settings), root_(settings, "", kMostColumns) {}

  void observe(const Block& block);
  void observe(const Block& block, std::size_t record);

  std::uint64_t records() const { return records_; }
  /// Where the first malformed record was and why, or empty.
  const std::string& first_fault() const { return first_fault_; }
  /// Whether some value can be read in two ways, and none has told which.
  bool is_ambiguous() const;
  bool has_column_without_values() const;

  /// `schema` with the columns that it lacks. With `widens` the types of its others may change too, and only
  /// columns that have a value are added. Too many columns are an `InputError`.
  Schema extend(Schema schema, bool widens, const Warn& warn) const;

 private:
  ValueTarget& begin_row(bool deletes) override {
    return deletes ? static_cast<ValueTarget&>(discard_) : root_;
  }
  void end_row() override {}
  void learn(Spellings& spellings) const;

  const SourceSettings& settings_;
  RecordWalker walker_;
  Shape root_;
  Discard discard_;
  /// The columns of typed rows.
  Schema typed_;
  std::uint64_t records_ = 0;
  std::string first_fault_;
};

}  // namespace deltaic::connectors
