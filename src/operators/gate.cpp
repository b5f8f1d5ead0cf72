#include "index/cursor.hpp"
#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/forecast.hpp"
#include "operators/frontier.hpp"

namespace deltaic::operators {
namespace {

/// Holds rows back until they are final, so that its output only ever grows.
///
/// Rule:  add the change to the waiting rows, and emit those whose time the watermarks have passed.
/// State: the waiting rows, in the order of their time.
/// Cost:  the change, and the rows that leave.
class Gate final : public Operator {
 public:
  Gate(const plan::Gate& gate, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        layout_(compiler.plan(), node.inputs[0]->columns, {}, {{gate.time}}, node.columns),
        columns_(node.columns),
        frontier_(gate.frontier),
        slot_(compiler.add_index(layout_)) {}

  void run(Step& step, const Consumer& out) const override {
    const Index waiting = step.revise(slot_, collect(step, *input_, layout_)).after();
    const store::Time below = final_below(*step.connection.context, frontier_, step.streams->watermarks);
    if (below != store::kNoTime) release(step, waiting, below, out);
    if (!step.clock.awaited) return;
    Cursor cursor(step.indexes[slot_]);
    cursor.seek(0);
    if (cursor.valid())
      await_final(step, frontier_, decoded_time(cursor.entry().bytes, layout_.parts()[0].type));
  }

 private:
  void release(Step& step, const Index& waiting, store::Time below, const Consumer& out) const {
    const std::string end = encoded_time(below, layout_.parts()[0].type);
    // Rows without a time come last.
    const bool is_over = below == store::kEndOfTime;

    Emitter emitter(layout_, nullptr, columns_, 0, std::cref(out));
    RunWriter left(step.blobs(), 1);
    Cursor cursor(waiting);
    for (cursor.seek(0); cursor.valid() && (is_over || cursor.entry().bytes < end); cursor.next()) {
      const Entry& row = cursor.entry();
      emitter.emit(row.weight, row.bytes.data());
      left.part(0).add({row.hash, row.bytes, -row.weight});
    }
    emitter.flush();
    left.part(0).finish();
    if (RunPtr run = left.finish()) step.revise(slot_, {{std::move(run)}});
  }

  OperatorPtr input_;
  Layout layout_;
  Columns columns_;
  plan::Frontier frontier_;
  Slot slot_;
};

}  // namespace

OperatorPtr make(plan::Gate& gate, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Gate>(gate, node, compiler);
}

}  // namespace deltaic::operators
