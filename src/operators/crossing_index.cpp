#include "operators/crossing_index.hpp"

#include "index/cursor.hpp"
#include "operators/emitter.hpp"
#include "operators/forecast.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

CrossingPlace place_of(std::string_view entry) {
  const char* bytes = entry.data();
  const store::Time slack = decode_integer(bytes);
  return {slack, decode_integer(bytes)};
}

/// For each slack, stands on the first row that may still change after that time.
void for_each_slack(const Index& rows, std::optional<store::Time> after,
                    const std::function<void(Cursor&)>& visit) {
  const auto seek_past = [](Cursor& cursor, const CrossingPlace& last) {
    cursor.seek_key_past(hash32(""), "", [&](std::string_view row) { return place_of(row) <= last; });
    return cursor.valid();
  };
  Cursor cursor(rows);
  for (store::Time slack = -1; seek_past(cursor, {slack, CrossingPlace::kNever});) {
    slack = place_of(cursor.entry().bytes).slack;
    if (!after ||
        (seek_past(cursor, {slack, *after - slack}) && place_of(cursor.entry().bytes).slack == slack))
      visit(cursor);
  }
}

}  // namespace

CrossingIndex::CrossingIndex(const plan::Plan& plan, const plan::Crossing& crossing,
                             const plan::Columns& columns)
    : search_(crossing, columns),
      kept_(plan::united(columns, crossing.place)),
      layout_(plan, kept_, {}, {{crossing.place[0]}, {crossing.place[1]}}, kept_) {
  for (const plan::Expr& hand : crossing.hands) hands_.push_back(hand->Copy());
}

void CrossingIndex::add(const Step& step, Worker worker, const Batch& batch, Collector& entries) const {
  step.transaction.check_interrupt();
  duckdb::DataChunk rows;
  search_.add_places(*step.connection.context, batch.rows, rows);
  entries.add(worker, {rows, batch.weights});
}

void CrossingIndex::find_crossed(Step& step, const Index& entries, store::Time before,
                                 const Consumer& out) const {
  const store::Time now = step.clock.now;
  Emitter emitter(layout_, nullptr, kept_, 0, [&](Worker worker, const Batch& batch) {
    step.transaction.check_interrupt();
    const auto old_outcomes = search_.outcomes_at(*step.connection.context, batch.rows, before);
    const auto outcomes = search_.outcomes_at(*step.connection.context, batch.rows, now);
    const auto differs = [&](std::size_t row) { return outcomes[row] != old_outcomes[row]; };
    send_rows_if(worker, batch, differs, out);
  });
  const bool takes_all = !CrossingSearch::covers(before) || !CrossingSearch::covers(now);
  bool has_erratic_row = false;
  for_each_slack(
      entries, takes_all ? std::nullopt : std::optional(std::min(before, now)), [&](Cursor& cursor) {
        for (const store::Time slack = place_of(cursor.entry().bytes).slack; cursor.valid(); cursor.next()) {
          const CrossingPlace place = place_of(cursor.entry().bytes);
          if (place.slack != slack || (!takes_all && place.time - slack > std::max(before, now))) break;
          has_erratic_row |= takes_all || slack == CrossingPlace::kErratic;
          emitter.emit(cursor.entry().weight, cursor.entry().bytes.data());
        }
      });
  emitter.flush();
  if (has_erratic_row)
    step.recomputed.emplace_back(
        "it cannot be foreseen when some rows will pass a comparison with the clock");
}

void CrossingIndex::watch(Step& step, const Index& entries) const {
  const store::Time now = step.clock.now;
  bool is_near = !CrossingSearch::covers(now);
  for_each_slack(entries, is_near ? std::nullopt : std::optional(now), [&](Cursor& cursor) {
    const CrossingPlace next = place_of(cursor.entry().bytes);
    is_near |= next.time - next.slack <= now;
    if (!is_near && next.time != CrossingPlace::kNever) step.clock.wake_at(next.time - next.slack);
  });
  if (!is_near) return;
  for (const plan::Expr& hand : hands_) step.clock.wake_at(next_move(step, *hand));
}

std::vector<Weight> negated(const Batch& batch) {
  std::vector<Weight> weights(batch.size());
  std::transform(batch.weights, batch.weights + batch.size(), weights.begin(), std::negate());
  return weights;
}

}  // namespace deltaic::operators
