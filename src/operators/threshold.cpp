#include <bitset>
#include "operators/forecast.hpp"
#include "operators/join_input.hpp"
#include "operators/projection.hpp"
#include "operators/threshold_band.hpp"

namespace deltaic::operators {
namespace {

/// Compares rows with a value that moves, as in `x > (SELECT avg(x) FROM t)` or `ts > now()`.
///
/// Rule:  a changed row is tested against the threshold before and after. When the threshold moves, only the
///        rows between its two values change sides.
/// State: the left rows by key and value, and each key's threshold. With one threshold, and an input that can
///        be read again, only the rows near it.
/// Cost:  the changed rows, plus those that the threshold passes over.
class Threshold final : public Operator {
 public:
  Threshold(const plan::Threshold& join, plan::Node& node, Compiler& compiler)
      : bound_(MovingBound::of(*node.inputs[1], compiler.plan())),
        left_(compiler, *node.inputs[0], join.keys.left, order_for(join.inequality, join.inequality.left),
              node.columns),
        right_(compiler, *node.inputs[1], join.keys.right, order_for(join.inequality, join.inequality.right),
               {}),
        lone_(compiler.plan(), join.kind, join.mark, right_.layout),
        columns_(node.columns),
        strict_(join.inequality.strict),
        is_semi_(join.kind == plan::JoinKind::kSemi) {
    if (join.keys.left.empty() && join.kind != plan::JoinKind::kMark)
      input_ = Rereadable::of(*node.inputs[0], compiler);
    if (!input_) return;
    band_ = compiler.add_optional_index();
    outputs_.emplace(node.inputs[0]->columns, node.columns);
  }

  void run(Step& step, const Consumer& out) const override {
    const Revision right = right_.advance(step);
    const Revision left = input_ ? advance_near(step, right, out) : left_.advance(step);
    for_each_range(left.change.stored_entries() + right.change.stored_entries(),
                   [&](Worker worker, HashRange range) {
                     Emitter emitter(left_.layout, &lone_.companion(), columns_, worker, std::cref(out));
                     Group rows(left, left_.layout, range);
                     Group thresholds(right, right_.layout, range);
                     while (Group::enter_next(rows, thresholds)) emit_key(rows, thresholds, emitter);
                     emitter.flush();
                   });
    if (bound_ && bound_->is_watched(step) && (!step.is_repeat || !left.change.runs.empty()))
      watch_bound(step, left.after(), right);
  }

 private:
  /// Absent if no row passes.
  using Value = std::optional<std::string_view>;

  bool passes(std::string_view row, const Value& threshold) const {
    if (!threshold) return false;
    const int order = compare_bytes(left_.layout.sort_key(row, 0), *threshold);
    return strict_ ? order > 0 : order >= 0;
  }

  /// Before the step and after it.
  std::pair<Value, Value> values_of(Group& thresholds) const {
    Value before;
    Value after;
    for (thresholds.seek(); thresholds.valid(); thresholds.next()) {
      const std::string_view value = right_.layout.sort_key(thresholds.row().bytes, 0);
      if (value[0] == 0) continue;  // NULL
      if (thresholds.row().before > 0) before = value;
      if (thresholds.row().after > 0) after = value;
    }
    return {before, after};
  }

  /// Keeps the left rows in a band around the threshold. The others cannot change sides, so it gives their
  /// changes at once.
  Revision advance_near(Step& step, const Revision& right, const Consumer& out) const {
    Group thresholds(right, right_.layout, {});
    thresholds.enter({hash32(""), ""});
    const auto [before, after] = values_of(thresholds);
    const bool refills = move_band(step, step.is_first() ? after : before, after) && !step.is_first();
    const ThresholdBand band(step.optional_index(band_));

    Collector near(left_.layout, step.blobs());
    const Consumer project = outputs_.value().before(out);
    left_.source->run(step, [&, threshold = after](Worker worker, const Batch& batch) {
      std::bitset<kBatchRows> given;
      near.add_if(worker, batch, [&](const Entry& row, std::string_view, std::size_t number) {
        const bool is_near = band.has(row.bytes);
        given[number] = !is_near && passes(row.bytes, threshold) == is_semi_;
        return is_near;
      });
      if (given.any())
        send_rows_if(worker, batch, [&](std::size_t number) { return given[number]; }, project);
    });
    Index change = near.finish();
    if (refills) {
      input_.value().read(step, [&](Worker worker, const Batch& batch) {
        near.add_if(worker, batch,
                    [&](const Entry& row, std::string_view, std::size_t) { return band.has(row.bytes); });
      });
      near.add(change, -1);
      step.indexes[left_.slot] = near.finish();
    }
    return step.revise(left_.slot, std::move(change));
  }

  /// Makes the band take in both values, and returns whether that has changed it.
  bool move_band(Step& step, const Value& before, const Value& after) const {
    Index& stored = step.optional_index(band_);
    const ThresholdBand band(stored);
    if (!step.is_first() && (band.is_whole() || (after && band.has(*after)))) return false;
    // Without a threshold on one side, any row may change sides.
    stored = !before || !after
                 ? Index{}
                 : ThresholdBand::choose(input_.value().sample(step, left_.layout), left_.layout,
                                         std::min(*before, *after), std::max(*before, *after), step.blobs());
    return true;
  }

  /// The next row to change sides is one of the two beside the threshold, or else lies beyond the band.
  void watch_bound(Step& step, const Index& rows, const Revision& right) const {
    const Key key{hash32(""), ""};
    Group thresholds(right, right_.layout, {});
    thresholds.enter(key);
    const Value present = values_of(thresholds).second;
    Cursor cursor(rows);
    const auto found = [&] { return cursor.valid() ? Value(cursor.entry().bytes) : std::nullopt; };
    cursor.seek_key_past(key.hash, key.bytes, [&](std::string_view row) { return !passes(row, present); });
    const Value first_passing = found();
    const std::string past_all(left_.layout.parts().size() + kDecodePadding, '\xFF');
    cursor.seek_key_backwards(key.hash, key.bytes, first_passing.value_or(past_all));
    const Value last_failing = found();
    const ThresholdBand band(input_ ? step.optional_index(band_) : Index{});
    RowEncoder encoder = right_.layout.encoder();
    bound_.value().watch(step, [&](duckdb::DataChunk& values) {
      encoder.encode(values);
      const auto matters = [&](std::string_view value) {
        return (first_passing && !passes(*first_passing, value)) ||
               (last_failing && passes(*last_failing, value)) || !band.has(value);
      };
      std::size_t first = 0;
      while (first < values.size() && !matters(encoder.row(first))) ++first;
      return first;
    });
  }

  void emit_key(Group& rows, Group& thresholds, Emitter& out) const {
    const auto values = values_of(thresholds);
    const Value& before = values.first;
    const Value& after = values.second;
    for (const Entry& change : rows.changes()) {
      const bool passed = passes(change.bytes, before);
      if (passed == passes(change.bytes, after))
        lone_.emit(out, {change.bytes, 0, change.weight}, passed, passed);
    }
    if (before == after) return;
    rows.seek_past([&](std::string_view row) { return !passes(row, before) && !passes(row, after); });
    for (; rows.valid(); rows.next()) {
      const bool passed = passes(rows.row().bytes, before);
      if (passed == passes(rows.row().bytes, after)) break;
      lone_.emit(out, rows.row(), passed, !passed);
    }
  }

  std::optional<MovingBound> bound_;
  IndexedInput left_;
  IndexedInput right_;
  LoneRows lone_;
  Columns columns_;
  bool strict_;
  bool is_semi_;
  std::optional<Rereadable> input_;
  std::size_t band_ = 0;
  std::optional<Projection> outputs_;
};

}  // namespace

OperatorPtr make(plan::Threshold& join, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Threshold>(join, node, compiler);
}

}  // namespace deltaic::operators
