// Event time and watermarks. A time is microseconds since 1970, whichever type its column has.
#pragma once

#include <span>

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// DATE and the timestamps.
bool is_time_type(const duckdb::LogicalType& type);
/// A NULL or infinite value gives `kNoTime`.
std::vector<Time> read_times(const duckdb::Vector& column);
/// Rounds down to what the type can hold. `kNoTime` gives NULL.
duckdb::Vector time_vector(std::span<const Time> times, const duckdb::LogicalType& type);
/// For messages.
std::string describe_time(Time time);

/// The number of the column that `event_time` names, if any.
std::optional<std::size_t> time_column(const Definition& definition);
/// Throws a `QueryError` unless the options about time fit each other and the columns.
void check_time_options(const Definition& definition);

/// What a row of this time raises its table's watermark to.
inline Time watermark_after(Time time, const Timing& timing) {
  return time <= kNoTime + timing.lateness ? kNoTime : time - timing.lateness;
}

/// The latest of some times, apart from those that are too far ahead of the clock to be believed.
struct LatestTime {
  /// Reads the clock.
  explicit LatestTime(const Timing& timing);

  void add(const duckdb::Vector& column);
  void add(const LatestTime& other);

  Time latest_tame;
  Time latest = kNoTime;
  std::uint64_t rows_ahead = 0;
};

/// Commits what the clock, or a file that is yet to be read, decided about some new rows of a table. `unread`
/// is its `first_unread_row`.
void restrain(Timeline& timeline, const Timeline::Restraint& restraint, RowId unread);

/// Takes a table's watermark from the rows that it holds, even if that is an earlier one.
void reset_watermark(Transaction& transaction, ObjectId table);

/// Declares that no row before this time is still to come. An earlier time than the watermark does nothing.
void advance_watermark(Transaction& transaction, ObjectId table, Time time);

/// The first row of `table` that a reader which is never rebuilt has yet to read.
RowId first_unread_row(const Transaction& transaction, const Object& table);

}  // namespace deltaic::store
