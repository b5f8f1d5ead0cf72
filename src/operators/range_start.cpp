#include "operators/compiler.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::operators {
namespace {

/// One row, with the time at which a view's `range` starts for a table. A `Threshold` compares rows with it.
///
/// Rule:  when the watermark has moved, replace the row.
/// State: none; the old watermark is in the view's cursor.
/// Cost:  one row.
class RangeStart final : public Operator {
 public:
  RangeStart(const plan::RangeStart& start, duckdb::LogicalType type)
      : start_(start), type_(std::move(type)) {}

  void run(Step& step, const Consumer& out) const override {
    const store::Time now = step.transaction.get(start_.table)->contents.timeline.watermark;
    const store::Time before = step.is_first() ? store::kNoTime : step.cursor_watermarks.at(start_.table);
    if (before == now) return;
    emit(before, delete_weights(), out);
    emit(now, insert_weights(), out);
  }

 private:
  /// Without a watermark no row has a time, so there is none to let in.
  void emit(store::Time watermark, const Weight* weight, const Consumer& out) const {
    if (watermark == store::kNoTime) return;
    const store::Time time = watermark - start_.span;
    duckdb::DataChunk row;
    row.data.push_back(store::time_vector({&time, 1}, type_));
    out(0, {row, weight});
  }

  plan::RangeStart start_;
  duckdb::LogicalType type_;
};

}  // namespace

OperatorPtr make(plan::RangeStart& start, plan::Node& node, Compiler& compiler) {
  return std::make_shared<RangeStart>(start, compiler.plan().type(node.columns[0]));
}

}  // namespace deltaic::operators
