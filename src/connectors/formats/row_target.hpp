#pragma once

#include "connectors/formats/value_target.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::connectors {

/// When a database made a change, by its own log. Both are zero if that is unknown.
struct LogPlace {
  std::uint64_t milliseconds = 0;
  std::uint64_t position = 0;

  auto operator<=>(const LogPlace&) const = default;
};

/// What a record becomes: usually one row, and in a change event up to two.
class RowTarget {
 public:
  virtual ~RowTarget() = default;
  /// The target has begun an object. With `deletes`, the row is there only for its key.
  virtual ValueTarget& begin_row(bool deletes) = 0;
  virtual void end_row() = 0;

  /// The types that the record's own schema gives, with `SQLNULL` for any part that it leaves open.
  /// A backfill is the value of a field in the records that lack it.
  virtual void declare(const std::vector<store::Column>& /*columns*/) {}
  virtual bool has_column(std::string_view /*key*/) { return false; }
  /// Of a column that it has.
  virtual duckdb::LogicalType column_type(std::string_view /*key*/) { return duckdb::LogicalType::SQLNULL; }
  /// Holds for the rows of this record that follow.
  virtual void place_change(const LogPlace& /*place*/) {}
  /// Every earlier row is gone.
  virtual void truncate() {}
  /// The row that has begun has the value for this key that it had before.
  virtual void keep_value(std::string_view /*key*/) {}
  /// The change that has begun is only for a row with the value that it shows for this key. With
  /// `needs_row`, its own key means nothing unless there is such a row.
  virtual void claim_value(std::string_view /*key*/, bool /*needs_row*/) {}
  /// The row that has begun updates one, and nothing but its own key tells which.
  virtual void expect_row() {}
  /// The row that has begun is the last of a snapshot of the whole table.
  virtual void end_snapshot() {}
  /// The row that has begun may be one half of a change of key. The two halves have the same `change`.
  virtual void link_row(std::string_view /*change*/) {}
};

}  // namespace deltaic::connectors
