#include "store/rows/event_time.hpp"

#include <chrono>

#include "deltaic/error.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {
namespace {

using duckdb::LogicalTypeId;

constexpr Time kNanosecondsInMicrosecond = 1000;

bool counts_nanoseconds(const duckdb::LogicalType& type) {
  return type.id() == LogicalTypeId::TIMESTAMP_NS || type.id() == LogicalTypeId::TIMESTAMP_TZ_NS;
}

/// In one unit of a type that does not count nanoseconds.
Time microseconds_in_unit(const duckdb::LogicalType& type) {
  switch (type.id()) {
    case LogicalTypeId::DATE:
      return duckdb::Interval::MICROS_PER_DAY;
    case LogicalTypeId::TIMESTAMP_SEC:
      return duckdb::Interval::MICROS_PER_SEC;
    case LogicalTypeId::TIMESTAMP_MS:
      return duckdb::Interval::MICROS_PER_MSEC;
    default:
      return 1;
  }
}

Time divide_down(Time value, Time by) { return value / by - (value % by < 0 ? 1 : 0); }

template <class Stored>
void read_as(const duckdb::Vector& column, std::vector<Time>& times) {
  constexpr Stored kInfinity = std::numeric_limits<Stored>::max();
  duckdb::UnifiedVectorFormat format;
  column.ToUnifiedFormat(format);
  const bool nanoseconds = counts_nanoseconds(column.GetType());
  const Time unit = microseconds_in_unit(column.GetType());
  for (std::size_t i = 0; i < times.size(); ++i) {
    const auto at = format.sel->get_index(i);
    const Stored value = reinterpret_cast<const Stored*>(format.data)[at];
    if (!format.validity.RowIsValid(at) || value == kInfinity || value == -kInfinity ||
        __builtin_mul_overflow(nanoseconds ? divide_down(value, kNanosecondsInMicrosecond) : Time{value},
                               unit, &times[i])) {
      times[i] = kNoTime;
    }
  }
}

}  // namespace

bool is_time_type(const duckdb::LogicalType& type) {
  return counts_nanoseconds(type) || microseconds_in_unit(type) > 1 ||
         type.id() == LogicalTypeId::TIMESTAMP || type.id() == LogicalTypeId::TIMESTAMP_TZ;
}

std::vector<Time> read_times(const duckdb::Vector& column) {
  std::vector<Time> times(column.size());
  column.GetType().id() == LogicalTypeId::DATE ? read_as<std::int32_t>(column, times)
                                               : read_as<std::int64_t>(column, times);
  return times;
}

duckdb::Vector time_vector(std::span<const Time> times, const duckdb::LogicalType& type) {
  constexpr Time kLastInNanoseconds = std::numeric_limits<Time>::max() / kNanosecondsInMicrosecond;
  duckdb::Vector column(type, times.size());
  duckdb::FlatVector::SetSize(column, times.size());
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (times[i] == kNoTime) duckdb::FlatVector::SetNull(column, i, true);
    const Time units =
        counts_nanoseconds(type)
            ? std::clamp(times[i], -kLastInNanoseconds, kLastInNanoseconds) * kNanosecondsInMicrosecond
            : divide_down(times[i], microseconds_in_unit(type));
    if (type.id() == LogicalTypeId::DATE) {
      duckdb::FlatVector::GetDataMutableUnsafe<std::int32_t>(column)[i] = static_cast<std::int32_t>(units);
    } else {
      duckdb::FlatVector::GetDataMutableUnsafe<Time>(column)[i] = units;
    }
  }
  return column;
}

std::string describe_time(Time time) {
  return time_vector({&time, 1}, duckdb::LogicalType::TIMESTAMP).GetValue(0).ToString();
}

std::optional<std::size_t> time_column(const Definition& definition) {
  return definition.kind.timing().event_time.empty()
             ? std::nullopt
             : definition.find_column(definition.kind.timing().event_time);
}

void check_time_options(const Definition& definition) {
  const Timing& timing = definition.kind.timing();
  const std::string name = definition.name.to_string();
  const auto column = time_column(definition);
  if (timing.event_time.empty()) {
    if (timing.lateness == 0 && timing.expire_after == 0 && timing.max_ahead == kOneDay &&
        !timing.follows_clock)
      return;
    throw QueryError(
        name + ": lateness, max_ahead, watermark and expire_after need a time column; " +
        (definition.kind.is<ContinuousTable>() ? "select one in its query" : "name one with event_time"));
  }
  if (!column)
    throw QueryError(name + ": event_time names " + timing.event_time + ", which is not one of its columns");
  if (const auto& type = definition.columns[*column].type; !is_time_type(type)) {
    throw QueryError(name + ": event_time must be a DATE or a timestamp, but " + timing.event_time + " is " +
                     type.ToString());
  }
}

LatestTime::LatestTime(const Timing& timing) : latest_tame(wall_clock()) {
  latest_tame += std::min(timing.max_ahead, kEndOfTime - latest_tame);
}

void LatestTime::add(const duckdb::Vector& column) {
  for (const Time time : read_times(column)) {
    rows_ahead += time > latest_tame ? 1 : 0;
    latest = std::max(latest, time > latest_tame ? kNoTime : time);
  }
}

void LatestTime::add(const LatestTime& other) {
  latest = std::max(latest, other.latest);
  rows_ahead += other.rows_ahead;
}

void restrain(Timeline& timeline, const Timeline::Restraint& restraint, RowId unread) {
  auto& restraints = timeline.restraints;
  restraints.erase(restraints.begin(),
                   std::ranges::upper_bound(restraints, unread, {}, &Timeline::Restraint::end_row));
  const bool does_nothing = restraint.latest_tame == kEndOfTime && restraint.held_at == kEndOfTime;
  if (does_nothing || restraint.first_row >= restraint.end_row) return;
  if (!restraints.empty() && restraints.back().end_row == restraint.first_row &&
      restraints.back().latest_tame == restraint.latest_tame &&
      restraints.back().held_at == restraint.held_at) {
    restraints.back().end_row = restraint.end_row;
  } else {
    restraints.push_back(restraint);
  }
}

void reset_watermark(Transaction& transaction, ObjectId table) {
  const ObjectPtr object = transaction.get(table);
  LatestTime times(object->kind().timing());
  if (const auto column = time_column(*object->definition)) {
    PerWorker<LatestTime> shares;
    scan_rows(transaction, *object, std::array{*column}, {},
              [&](Worker worker, const Batch& batch) { shares.get(worker, times).add(batch.rows.data[0]); });
    shares.for_each([&](Worker, const LatestTime& share) { times.add(share); });
  }
  const RowId unread = first_unread_row(transaction, *object);
  transaction.edit_contents(table, [&](Contents& contents) {
    Timeline& timeline = contents.timeline;
    timeline.watermark = watermark_after(times.latest, object->kind().timing());
    timeline.rows_ahead = times.rows_ahead;
    timeline.advances.clear();
    timeline.restraints.clear();
    if (times.rows_ahead > 0)
      restrain(timeline, {unread, contents.position.next_row_id, times.latest_tame}, unread);
    for (Segment& segment : contents.segments) segment.times.reset();
  });
}

void advance_watermark(Transaction& transaction, ObjectId table, Time time) {
  const ObjectPtr object = transaction.get(table);
  if (object->category() != Category::kTable || !time_column(*object->definition)) {
    throw QueryError(object->name() + " is not a table with an event_time, so its watermark cannot be set");
  }
  if (time <= object->contents.timeline.watermark) return;
  const RowId unread = first_unread_row(transaction, *object);
  transaction.edit_contents(table, [&](Contents& contents) {
    const RowId next = contents.position.next_row_id;
    auto& advances = contents.timeline.advances;
    std::erase_if(advances, [&](const Timeline::Advance& old) {
      return old.first_row < unread || old.first_row == next;
    });
    advances.push_back({next, time});
    contents.timeline.watermark = time;
  });
}

RowId first_unread_row(const Transaction& transaction, const Object& table) {
  RowId first = table.contents.position.next_row_id;
  for (const ObjectPtr& reader : transaction.readers_of(table.id)) {
    for (const InputCursor& cursor : reader->progress.cursors) {
      if (reader->kind().is_append_only() && cursor.input == table.id)
        first = std::min(first, cursor.position.next_row_id);
    }
  }
  return first;
}

}  // namespace deltaic::store
