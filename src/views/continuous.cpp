#include "views/continuous.hpp"

#include "operators/frontier.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/scan.hpp"
#include "store/rows/table_scan.hpp"
#include "store/rows/table_writer.hpp"
#include "views/admission.hpp"

namespace deltaic::views {
namespace {

using store::kEndOfTime;
using store::kNoTime;
using store::ObjectId;
using store::Time;

const store::InputCursor* cursor_on(const store::Progress& progress, ObjectId input) {
  const auto found = std::ranges::find(progress.cursors, input, &store::InputCursor::input);
  return found == progress.cursors.end() ? nullptr : &*found;
}

/// One refresh of one continuous table.
class Advance {
 public:
  Advance(ViewRunner& runner, store::Transaction& transaction, ObjectId table, const ViewProgram& program)
      : runner_(runner),
        context_(*runner.connection().context),
        transaction_(transaction),
        table_(transaction.get(table)),
        program_(program),
        continuity_(program.continuity.value()),
        progress_(table_->progress),
        written_below_(table_->contents.timeline.watermark),
        rejects_(context_, transaction, table) {}

  /// Runs the plan from nothing over the rows before the old cursors, and moves no cursor of a stream.
  void restart() {
    const bool is_new = table_->progress.cursors.empty();
    const Time cut = choose_cut();
    // Rows before the cut may come out of a gate later, and must not be written then either.
    if (continuity_.holds_rows) written_below_ = std::max(written_below_, cut);
    const Admission admission(context_, transaction_, continuity_, written_below_,
                              is_new ? &rejects_ : nullptr);
    operators::Streams streams = settings(is_new);
    for (const ObjectId id : continuity_.streams) {
      const store::ObjectPtr stream = transaction_.get(id);
      const store::InputCursor* cursor = cursor_on(table_->progress, id);
      if (!is_new) refuse_if_gone(*stream);
      const store::RowId end = (cursor != nullptr ? cursor->position : stream->contents.position).next_row_id;
      const bool needs_old_rows = continuity_.keeps_state || cut != kEndOfTime;
      streams.parts[id] = needs_old_rows ? admission.before(*stream, end) : operators::StreamPart{end, end};
      streams.watermarks[id] =
          cursor != nullptr ? cursor->watermark.value_or(kNoTime) : stream->contents.timeline.watermark;
    }
    if (!is_new && continuity_.sole_session_gap) {
      streams.check_session = [&](Time from, Time end) {
        if (end < written_below_ - continuity_.lookback) return;
        for (const ObjectId id : continuity_.streams) refuse_if_expired(*transaction_.get(id), from);
      };
    }
    step(false, streams, cut);
    for (store::InputCursor& cursor : progress_.cursors) {
      const store::InputCursor* old = cursor_on(table_->progress, cursor.input);
      if (old != nullptr && continuity_.streams.contains(cursor.input))
        cursor = {old->input, old->position, old->watermark.value_or(kNoTime)};
    }
  }

  void take_new_rows() {
    const Admission admission(context_, transaction_, continuity_, written_below_, &rejects_);
    operators::Streams streams = settings(true);
    operators::Watermarks before;
    for (const ObjectId id : continuity_.streams) {
      const store::ObjectPtr stream = transaction_.get(id);
      streams.parts[id] = admission.since(*stream, *cursor_on(progress_, id));
      streams.watermarks[id] = stream->contents.timeline.watermark;
      before[id] = cursor_on(progress_, id)->watermark.value_or(kNoTime);
    }
    // After a replacement that waits longer, the gates hold rows for times that the old query has written.
    const bool is_ahead = operators::final_below(context_, continuity_.frontier, before) < written_below_;
    step(true, streams, is_ahead ? written_below_ : kNoTime);
  }

  RefreshReport finish() {
    rejects_.finish();
    transaction_.edit_progress(table_->id, [&](store::Progress& stored) { stored = std::move(progress_); });
    transaction_.edit_contents(table_->id, [&](store::Contents& contents) {
      contents.timeline.watermark = written_below_;
      contents.timeline.holds_rows = continuity_.holds_rows;
    });
    return {.strategy = Strategy::kIncremental, .rows_out = written_};
  }

 private:
  /// The time from which a restart writes the results of the rows that it reads: none from `kEndOfTime`.
  Time choose_cut() const {
    if (table_->progress.cursors.empty()) return kNoTime;
    if (!continuity_.time_output) return kEndOfTime;
    if (table_->contents.timeline.holds_rows) return written_below_;
    // The old query wrote its rows at once, and so past its watermark.
    const bool gains_stream = std::ranges::any_of(
        continuity_.streams, [&](ObjectId id) { return cursor_on(table_->progress, id) == nullptr; });
    if (!continuity_.holds_rows && !gains_stream) return kEndOfTime;
    return std::max(written_below_, after_latest_row(transaction_, *table_, *continuity_.time_output));
  }

  operators::Streams settings(bool reports_failures) {
    operators::Streams streams{.keeps_order = !continuity_.keeps_state};
    if (!table_->kind().as<store::ContinuousTable>()->skips_failing_rows) return streams;
    streams.reject = [this, reports_failures](const std::string& reason,
                                              const std::vector<std::string>& names, duckdb::DataChunk& row) {
      if (reports_failures) rejects_.add(reason, "", as_records(context_, names, row)[0]);
    };
    return streams;
  }

  void refuse_if_gone(const store::Object& stream) const {
    if (stream.contents.timeline.has_dropped_rows && continuity_.keeps_state) {
      throw ConflictError(table_->name() + " needs rows that " + stream.name() +
                          " did not keep; create a new table");
    }
    if (!continuity_.keeps_state) return;
    // A session that goes further back has rows left, by which the step finds it.
    const bool is_bounded = written_below_ != kNoTime && (continuity_.sole_session_gap ||
                                                          !continuity_.versioned_streams.contains(stream.id));
    refuse_if_expired(
        stream, is_bounded ? written_below_ - continuity_.lookback - continuity_.sole_session_gap.value_or(0)
                           : kNoTime);
  }

  void refuse_if_expired(const store::Object& stream, Time needed_from) const {
    const Time expired = stream.contents.timeline.latest_expired;
    if (expired == kNoTime || expired < needed_from) return;
    throw ConflictError(table_->name() + " needs rows of " + stream.name() + " that have expired, up to " +
                        store::describe_time(expired) +
                        "; raise its expire_after and wait, or create a new table");
  }

  /// Writes the results from the time `cut` on.
  void step(bool goes_on, operators::Streams& streams, Time cut) {
    const Time final_below = operators::final_below(context_, continuity_.frontier, streams.watermarks);
    if (final_below != kNoTime && final_below != kEndOfTime)
      streams.horizon = final_below - continuity_.lookback;
    store::TableWriter writer(transaction_, table_->id, store::TableWriter::Mode::kInsert, false);
    const Consumer write = [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); };
    const Consumer consume = [&](Worker worker, const Batch& batch) {
      if (cut == kEndOfTime) return;
      if (cut == kNoTime || !continuity_.time_output) return write(worker, batch);
      const std::vector<Time> times = store::read_times(batch.rows.data[*continuity_.time_output]);
      send_rows_if(worker, batch, [&](std::size_t row) { return times[row] >= cut; }, write);
    };
    std::vector<std::string> recomputed;
    progress_ = runner_.run(transaction_, program_, {progress_, goes_on, transaction_.now()}, consume,
                            recomputed, &streams);
    written_ += writer.finish().inserted;
    written_below_ = std::max(written_below_, final_below);
  }

  ViewRunner& runner_;
  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  /// As it was before this refresh.
  store::ObjectPtr table_;
  const ViewProgram& program_;
  const plan::Continuity& continuity_;
  store::Progress progress_;
  Time written_below_;
  RejectWriter rejects_;
  std::uint64_t written_ = 0;
};

}  // namespace

Time after_latest_row(const store::Transaction& transaction, const store::Object& table,
                      std::size_t time_column) {
  store::Timing timing{.max_ahead = 0};
  for (const ObjectId id : table.definition->dependencies)
    timing.max_ahead = std::max(timing.max_ahead, transaction.get(id)->kind().timing().max_ahead);
  store::LatestTime times(timing);
  store::Scan scan(transaction, table, std::array{time_column});
  scan.add_current_rows();
  scan.read_in_order([&](duckdb::DataChunk& rows) { times.add(rows.data[0]); });
  const store::Timeline& timeline = table.contents.timeline;
  const Time latest =
      std::max({times.latest, std::min(timeline.latest_expired, times.latest_tame),
                timeline.has_dropped_rows ? std::min(timeline.watermark, store::wall_clock()) : kNoTime});
  return latest == kNoTime ? kNoTime : latest + 1;
}

RefreshReport advance_continuous(ViewRunner& runner, store::Transaction& transaction, ObjectId table,
                                 const ViewProgram& program, bool restart) {
  const ReadingScope reading(runner.connection());
  Advance advance(runner, transaction, table, program);
  if (restart) advance.restart();
  advance.take_new_rows();
  return advance.finish();
}

}  // namespace deltaic::views
