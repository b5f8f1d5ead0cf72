#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"

namespace deltaic::operators {
namespace {

/// Keeps one copy of each row that has a positive weight.
///
/// Rule:  emit +1 when a row's total weight rises above zero, and -1 when it falls back.
/// State: one index, row -> total weight.
/// Cost:  one probe for each distinct changed row.
class Distinct final : public Operator {
 public:
  Distinct(const plan::Distinct& distinct, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        layout_(compiler.plan(), node.inputs[0]->columns, distinct.keys, {}, {}),
        columns_(node.columns),
        slot_(compiler.add_index(layout_, *node.inputs[0])) {}

  void run(Step& step, const Consumer& out) const override {
    const Revision rows = step.revise(slot_, collect(step, *input_, layout_));
    for_each_range(rows.change.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter(layout_, nullptr, columns_, worker, std::cref(out));
      for (Group group(rows, layout_, range); group.enter_next();) {
        const Row row = group.resolve(group.changes()[0]);
        emitter.emit(Weight{row.after > 0} - Weight{row.before > 0}, row.bytes.data());
      }
      emitter.flush();
    });
  }

 private:
  OperatorPtr input_;
  Layout layout_;
  Columns columns_;
  Slot slot_;
};

}  // namespace

OperatorPtr make(plan::Distinct& distinct, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Distinct>(distinct, node, compiler);
}

}  // namespace deltaic::operators
