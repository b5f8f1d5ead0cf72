#include "store/upkeep/expiry.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include "store/rows/event_time.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/scan.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {
namespace {

void include(Segment::Times& times, Time time) {
  if (time != kNoTime) times.least = std::min(times.least, time);
  // A row without a time never expires.
  times.greatest = std::max(times.greatest, time == kNoTime ? std::numeric_limits<Time>::max() : time);
}

/// A continuous table does if all its streams do.
bool ignores_the_clock(const Transaction& transaction, const Object& table) {
  if (!table.kind().is<ContinuousTable>()) return table.kind().timing().max_ahead == kEndOfTime;
  return std::ranges::all_of(table.progress.cursors, [&](const InputCursor& cursor) {
    return !cursor.watermark || ignores_the_clock(transaction, *transaction.get(cursor.input));
  });
}

class Expiry {
 public:
  Expiry(Transaction& transaction, ObjectId table, Time cutoff)
      : transaction_(transaction),
        table_(*transaction.get(table)),
        column_(time_column(*table_.definition).value()),
        cutoff_(cutoff),
        unread_(first_unread_row(transaction, table_)) {}

  std::uint64_t run() {
    std::vector<Segment>& segments = table_.contents.segments;
    const bool measured =
        std::ranges::all_of(segments, [](const Segment& segment) { return segment.times.has_value(); });
    for (Segment& segment : segments) {
      if (!segment.times) segment.times = measure(segment);
    }
    if (measured &&
        std::ranges::none_of(segments, [&](const Segment& segment) { return is_reached(segment); }))
      return 0;
    transaction_.prepare_to_write();
    const std::uint64_t rows = drop_whole_segments();
    return rows + delete_rows();
  }

 private:
  Segment::Times measure(const Segment& segment) const {
    Segment::Times times;
    Scan scan(transaction_, table_, std::array{column_});
    scan.add_segment(segment);
    scan.read_in_order([&](duckdb::DataChunk& rows) {
      for (const Time time : read_times(rows.data[0])) include(times, time);
    });
    return times;
  }

  bool is_reached(const Segment& segment) const {
    return segment.times->least < cutoff_ && segment.piece.first_row_id < unread_;
  }

  /// A segment's own piece serves as the deleted rows, so nothing is read or written.
  std::uint64_t drop_whole_segments() {
    Contents& contents = table_.contents;
    Change change{contents.position, contents.position};
    std::erase_if(contents.segments, [&](const Segment& segment) {
      if (segment.dead_rows > 0 || segment.times->greatest >= cutoff_ || segment.piece.end_row_id > unread_)
        return false;
      change.taken.push_back(segment.piece);
      change.end.changed_rows += segment.piece.rows;
      contents.timeline.latest_expired = std::max(contents.timeline.latest_expired, segment.times->greatest);
      return true;
    });
    const std::uint64_t rows = change.end.changed_rows - change.start.changed_rows;
    contents.rows -= rows;
    if (rows > 0) contents.log(std::move(change));
    transaction_.edit_contents(table_.id, [&](Contents& stored) { stored = contents; });
    return rows;
  }

  std::uint64_t delete_rows() {
    const std::array columns{column_, kRowIdColumn};
    RowWriter writer(transaction_, table_.id);
    writer.allow_expiry();
    for (Segment& segment : table_.contents.segments) {
      if (!is_reached(segment)) continue;
      // The unread rows are not looked at, so only a segment without any gets a new least time.
      Segment::Times kept = segment.piece.end_row_id > unread_ ? *segment.times : Segment::Times{};
      Scan scan(transaction_, table_, columns);
      scan.add_segment(segment, {.end = unread_});
      scan.read_in_order([&](duckdb::DataChunk& rows) { erase_expired(rows, writer, kept); });
      segment.times = kept;
    }
    const std::uint64_t rows = writer.finish().deleted;
    transaction_.edit_contents(table_.id, [&](Contents& stored) {
      stored.timeline = table_.contents.timeline;
      for (std::size_t i = 0; i < stored.segments.size(); ++i)
        stored.segments[i].times = table_.contents.segments[i].times;
    });
    return rows;
  }

  void erase_expired(duckdb::DataChunk& rows, RowWriter& writer, Segment::Times& kept) {
    const std::vector<Time> times = read_times(rows.data[0]);
    rows.data[1].Flatten();
    const auto* ids = duckdb::FlatVector::GetData<RowId>(rows.data[1]);
    Time& latest = table_.contents.timeline.latest_expired;
    std::vector<RowId> expired;
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] == kNoTime || times[i] >= cutoff_) {
        include(kept, times[i]);
      } else {
        expired.push_back(ids[i]);
        latest = std::max(latest, times[i]);
      }
    }
    writer.erase(expired);
  }

  Transaction& transaction_;
  /// A copy, which learns its segments' times as the work goes on.
  Object table_;
  std::size_t column_;
  Time cutoff_;
  RowId unread_;
};

}  // namespace

std::uint64_t expire_rows(Transaction& transaction, ObjectId table) {
  const ObjectPtr object = transaction.get(table);
  const Time span = object->kind().timing().expire_after;
  if (span == 0) return 0;
  const Time now = std::min(object->contents.timeline.watermark,
                            ignores_the_clock(transaction, *object) ? kEndOfTime : wall_clock());
  return now <= kNoTime + span ? 0 : Expiry(transaction, table, now - span).run();
}

void forget_expired(Transaction& transaction, ObjectId table, const Position& since) {
  transaction.edit_contents(table, [&](Contents& contents) {
    const auto logged = contents.uncommitted;
    for (auto at = logged.lower_bound(since.changed_rows); at != logged.end(); ++at)
      contents.uncommitted.put(at->first,
                               std::make_shared<const Change>(Change{at->second->start, at->second->end}));
  });
  const Position now = transaction.get(table)->contents.position;
  for (const ObjectPtr& reader : transaction.readers_of(table)) {
    if (reader->category() != Category::kMaterializedView) continue;
    transaction.edit_progress(reader->id, [&](Progress& progress) {
      for (InputCursor& cursor : progress.cursors) {
        if (cursor.input != table || cursor.position == now) continue;
        if (!reader->kind().is_append_only()) {
          progress.fingerprint = 0;
        } else if (cursor.position == since) {
          cursor.position = now;
        }
      }
    });
  }
}

}  // namespace deltaic::store
