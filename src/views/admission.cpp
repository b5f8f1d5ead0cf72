#include "views/admission.hpp"

#include "operators/frontier.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/scan.hpp"
#include "store/rows/table_scan.hpp"
#include "views/job_notes.hpp"

namespace deltaic::views {
namespace {

using operators::earliest_reached;
using operators::StreamPart;
using store::kNoTime;
using store::RowId;
using store::Time;

const RowId* ids_in(duckdb::DataChunk& rows) {
  rows.data.back().Flatten();
  return duckdb::FlatVector::GetData<RowId>(rows.data.back());
}

/// A row of the stream before this time has no result that is still to be written. After a replacement that
/// can be later than the stream's watermark.
Time first_needed(const plan::Continuity& continuity, store::ObjectId stream, Time written_below) {
  const bool is_bounded = written_below != kNoTime && !continuity.versioned_streams.contains(stream);
  return is_bounded ? written_below - continuity.lookback : kNoTime;
}

}  // namespace

void Admission::read_times(const store::Object& stream, const StreamPart& part,
                           const std::function<void(const RowId*, const std::vector<Time>&)>& visit) const {
  const auto column = store::time_column(*stream.definition);
  if (!column || !continuity_.time_output) return;
  store::Scan scan(transaction_, stream, std::array{*column, store::kRowIdColumn});
  scan.add_current_rows({part.first, part.end});
  scan.read_in_order([&](duckdb::DataChunk& rows) { visit(ids_in(rows), store::read_times(rows.data[0])); });
}

StreamPart Admission::before(const store::Object& stream, RowId end) const {
  StreamPart part{0, end};
  read_times(stream, part, [&](const RowId* ids, const std::vector<Time>& times) {
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] == kNoTime) part.refused.push_back(ids[i]);
    }
  });
  report(stream, part);
  return part;
}

StreamPart Admission::since(const store::Object& stream, const store::InputCursor& cursor) const {
  StreamPart part{cursor.position.next_row_id, stream.contents.position.next_row_id};
  const store::Kind& kind = stream.definition->kind;
  Time watermark = cursor.watermark.value_or(kNoTime);
  const Time needed = first_needed(continuity_, stream.id, written_below_);
  const auto& advances = stream.contents.timeline.advances;
  auto advance = advances.begin();

  const auto& restraints = stream.contents.timeline.restraints;
  auto restraint = restraints.begin();
  const auto raised_by = [&](RowId id, Time time) {
    while (restraint != restraints.end() && restraint->end_row <= id) ++restraint;
    if (restraint == restraints.end() || id < restraint->first_row)
      return store::watermark_after(time, kind.timing());
    return time > restraint->latest_tame
               ? kNoTime
               : std::min(restraint->held_at, store::watermark_after(time, kind.timing()));
  };
  // Nothing is written until a complete input has ended, so a row without a time can wait with the others.
  const bool takes_all = written_below_ == kNoTime && !transaction_.note(kFinalNote).empty();
  std::vector<Suspect> suspects;
  read_times(stream, part, [&](const RowId* ids, const std::vector<Time>& times) {
    suspects.clear();
    for (std::size_t i = 0; i < times.size(); ++i) {
      for (; advance != advances.end() && advance->first_row <= ids[i]; ++advance)
        watermark = std::max(cursor.watermark.value_or(kNoTime), advance->time);
      if (times[i] == kNoTime ? !takes_all : times[i] < std::max(watermark, needed))
        suspects.push_back({ids[i], times[i], watermark});
      // A continuous table's rows come in no order, and say nothing about its watermark.
      if (!kind.is<store::ContinuousTable>()) watermark = std::max(watermark, raised_by(ids[i], times[i]));
    }
    if (!suspects.empty()) refuse_late(stream.id, suspects, part);
  });
  report(stream, part);
  return part;
}

void Admission::refuse_late(store::ObjectId stream, const std::vector<Suspect>& suspects,
                            StreamPart& part) const {
  std::vector<Time> times;
  std::vector<Time> watermarks;
  for (const Suspect& row : suspects) {
    times.push_back(row.time);
    watermarks.push_back(row.watermark);
  }
  std::vector<bool> late(suspects.size());
  const auto test = [&](const plan::Frontier& frontier) {
    const std::vector<Time> reached = earliest_reached(context_, frontier, stream, times);
    const std::vector<Time> final_below = earliest_reached(context_, frontier, stream, watermarks);
    for (std::size_t i = 0; i < late.size(); ++i) late[i] = late[i] || reached[i] < final_below[i];
  };
  test(continuity_.frontier);
  for (const plan::Frontier& gate : continuity_.gates) test(gate);
  const Time needed = first_needed(continuity_, stream, written_below_);
  for (std::size_t i = 0; i < late.size(); ++i) {
    if (late[i] || times[i] < needed || times[i] == kNoTime) part.refused.push_back(suspects[i].id);
  }
}

void Admission::report(const store::Object& stream, const StreamPart& part) const {
  if (rejects_ == nullptr || part.refused.empty()) return;
  const std::size_t time = store::time_column(*stream.definition).value();
  std::vector<std::string> names;
  for (const store::Column& column : stream.definition->columns) names.push_back(column.name);
  std::vector<std::size_t> columns = store::all_columns(stream);
  columns.push_back(store::kRowIdColumn);

  store::Scan scan(transaction_, stream, columns);
  scan.add_current_rows({part.refused.front(), part.refused.back() + 1});
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    const RowId* ids = ids_in(rows);
    duckdb::SelectionVector selection(kBatchRows);
    std::size_t count = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (std::ranges::binary_search(part.refused, ids[i])) selection.set_index(count++, i);
    }
    if (count == 0) return;
    duckdb::DataChunk refused;
    for (std::size_t i = 0; i < names.size(); ++i) refused.data.emplace_back(rows.data[i], selection, count);
    const std::vector<Time> times = store::read_times(refused.data[time]);
    const std::vector<std::string> records = as_records(context_, names, refused);
    for (std::size_t i = 0; i < count; ++i) {
      rejects_->add(
          times[i] == kNoTime ? names[time] + " is NULL or infinite" : "late: its output was already final",
          stream.name() + " row " + std::to_string(ids[selection.get_index(i)] + 1), records[i]);
    }
  });
}

}  // namespace deltaic::views
