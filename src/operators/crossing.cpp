#include <duckdb/common/vector/flat_vector.hpp>

#include "index/cursor.hpp"
#include "operators/compiler.hpp"
#include "operators/crossing_search.hpp"
#include "operators/emitter.hpp"
#include "operators/forecast.hpp"
#include "operators/projection.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

/// Adds the outcome of a test of the row and the clock, such as `ts > now() - ttl`.
///
/// Rule:  find the time at which each changed row crosses. When the clock moves, test again the rows whose
/// time
///        it passes, or is within their slack of. A value always comes from the test itself.
/// State: the rows, by slack and time.
/// Cost:  a search for each changed row, and two tests for each that the clock passes or is near.
class Crossing final : public Operator {
 public:
  Crossing(const plan::Crossing& crossing, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        search_(crossing, node.inputs[0]->columns),
        kept_(plan::united(node.inputs[0]->columns, crossing.place)),
        layout_(compiler.plan(), kept_, {}, {{crossing.place[0]}, {crossing.place[1]}}, kept_),
        outputs_(plan::united(kept_, {crossing.result}), node.columns),
        slot_(compiler.add_index(layout_)) {
    for (const plan::Expr& hand : crossing.hands) hands_.push_back(hand->Copy());
  }

  void run(Step& step, const Consumer& out) const override {
    const store::Time now = step.clock.now;
    const store::Time before = step.is_first() || step.is_repeat ? now : step.clock.before;
    Collector placed(layout_, step.blobs());
    input_->run(step, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      duckdb::DataChunk rows;
      search_.add_places(*step.connection.context, batch.rows, rows);
      placed.add(worker, {rows, batch.weights});
    });
    const Revision rows = step.revise(slot_, placed.finish());

    Collector gone(layout_, step.blobs());
    emit_all(rows.change, layout_, kept_, [&](Worker worker, const Batch& batch) {
      const auto comes = [&](std::size_t row) { return batch.weights[row] > 0; };
      send_rows_if(worker, batch, comes,
                   [&](Worker, const Batch& some) { give(step, worker, some, now, out); });
      send_rows_if(worker, batch, std::not_fn(comes), [&](Worker, const Batch& some) {
        give(step, worker, some, before, out);
        gone.add(worker, some);
      });
    });
    if (before != now) {
      Index staying = rows.before;
      staying.add(gone.finish());
      test_again(step, staying, before, out);
    }
    if (!step.is_repeat || !rows.change.runs.empty()) watch(step, rows.after());
  }

 private:
  void give(const Step& step, Worker worker, const Batch& batch, store::Time time,
            const Consumer& out) const {
    duckdb::DataChunk outcomes;
    outcomes.data.push_back(search_.test_at(*step.connection.context, batch.rows, time));
    outputs_.send(worker, batch.rows, nullptr, batch.size(), &outcomes, batch.weights, out);
  }

  void test_again(Step& step, const Index& rows, store::Time before, const Consumer& out) const {
    const store::Time now = step.clock.now;
    Emitter emitter(layout_, nullptr, kept_, 0, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      const auto old_outcomes = search_.outcomes_at(*step.connection.context, batch.rows, before);
      const auto outcomes = search_.outcomes_at(*step.connection.context, batch.rows, now);
      const auto differs = [&](std::size_t row) { return outcomes[row] != old_outcomes[row]; };
      send_rows_if(worker, batch, differs, [&](Worker, const Batch& crossed) {
        std::vector<Weight> leaving(crossed.size());
        std::transform(crossed.weights, crossed.weights + crossed.size(), leaving.begin(), std::negate());
        give(step, worker, {crossed.rows, leaving.data()}, before, out);
        give(step, worker, crossed, now, out);
      });
    });
    const bool takes_all = !CrossingSearch::covers(before) || !CrossingSearch::covers(now);
    bool has_erratic_row = false;
    for_each_slack(rows, takes_all ? std::nullopt : std::optional(std::min(before, now)),
                   [&](Cursor& cursor) {
                     for (const store::Time slack = place_of(cursor.entry().bytes).slack; cursor.valid();
                          cursor.next()) {
                       const CrossingPlace place = place_of(cursor.entry().bytes);
                       if (place.slack != slack || (!takes_all && place.time - slack > std::max(before, now)))
                         break;
                       has_erratic_row |= takes_all || slack == CrossingPlace::kErratic;
                       emitter.emit(cursor.entry().weight, cursor.entry().bytes.data());
                     }
                   });
    emitter.flush();
    if (has_erratic_row)
      step.recomputed.emplace_back(
          "it cannot be foreseen when some rows will pass a comparison with the clock");
  }

  void watch(Step& step, const Index& rows) const {
    const store::Time now = step.clock.now;
    bool is_near = !CrossingSearch::covers(now);
    for_each_slack(rows, is_near ? std::nullopt : std::optional(now), [&](Cursor& cursor) {
      const CrossingPlace next = place_of(cursor.entry().bytes);
      is_near |= next.time - next.slack <= now;
      if (!is_near && next.time != CrossingPlace::kNever) step.clock.wake_at(next.time - next.slack);
    });
    if (!is_near) return;
    for (const plan::Expr& hand : hands_) step.clock.wake_at(next_move(step, *hand));
  }

  /// For each slack, stands on the first row that may still change after that time.
  static void for_each_slack(const Index& rows, std::optional<store::Time> after,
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

  static CrossingPlace place_of(std::string_view entry) {
    const char* bytes = entry.data();
    const store::Time slack = decode_integer(bytes);
    return {slack, decode_integer(bytes)};
  }

  OperatorPtr input_;
  CrossingSearch search_;
  Columns kept_;
  Layout layout_;
  Projection outputs_;
  Slot slot_;
  std::vector<plan::Expr> hands_;
};

}  // namespace

OperatorPtr make(plan::Crossing& crossing, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Crossing>(crossing, node, compiler);
}

}  // namespace deltaic::operators
