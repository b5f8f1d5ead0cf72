#include "operators/join_input.hpp"

namespace deltaic::operators {
namespace {

/// Compares rows with a value that moves, as in `x > (SELECT avg(x) FROM t)`.
///
/// Rule:  a changed row is tested against the threshold before and after. When the threshold moves, only the
///        rows between its two values change sides.
/// State: the left rows by key and value, and each key's threshold.
/// Cost:  the changed rows, plus those that the threshold passes over.
class Threshold final : public Operator {
 public:
  Threshold(const plan::Threshold& join, plan::Node& node, Compiler& compiler)
      : left_(compiler, *node.inputs[0], join.keys.left, order_for(join.inequality, join.inequality.left),
              node.columns),
        right_(compiler, *node.inputs[1], join.keys.right, order_for(join.inequality, join.inequality.right),
               {}),
        lone_(compiler.plan(), join.kind, join.mark, right_.layout),
        columns_(node.columns),
        strict_(join.inequality.strict) {}

  void run(Step& step, const Consumer& out) const override {
    const Revision left = left_.advance(step);
    const Revision right = right_.advance(step);
    for_each_range(left.change.stored_entries() + right.change.stored_entries(),
                   [&](Worker worker, HashRange range) {
                     Emitter emitter(left_.layout, &lone_.companion(), columns_, worker, std::cref(out));
                     Group rows(left, left_.layout, range);
                     Group thresholds(right, right_.layout, range);
                     while (Group::enter_next(rows, thresholds)) emit_key(rows, thresholds, emitter);
                     emitter.flush();
                   });
  }

 private:
  /// Absent if no row passes.
  using Value = std::optional<std::string_view>;

  bool passes(std::string_view row, const Value& threshold) const {
    if (!threshold) return false;
    const int order = compare_bytes(left_.layout.sort_key(row, 0), *threshold);
    return strict_ ? order > 0 : order >= 0;
  }

  void emit_key(Group& rows, Group& thresholds, Emitter& out) const {
    Value before;
    Value after;
    for (thresholds.seek(); thresholds.valid(); thresholds.next()) {
      const std::string_view value = right_.layout.sort_key(thresholds.row().bytes, 0);
      if (value[0] == 0) continue;  // NULL
      if (thresholds.row().before > 0) before = value;
      if (thresholds.row().after > 0) after = value;
    }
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

  IndexedInput left_;
  IndexedInput right_;
  LoneRows lone_;
  Columns columns_;
  bool strict_;
};

}  // namespace

OperatorPtr make(plan::Threshold& join, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Threshold>(join, node, compiler);
}

}  // namespace deltaic::operators
