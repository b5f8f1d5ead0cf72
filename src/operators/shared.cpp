#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// Whether running the subplan again costs less than putting its change aside. Such a one has no state.
bool is_cheap(const plan::Node& node) {
  return node.as<plan::Scan>() != nullptr ||
         (node.as<plan::Filter>() != nullptr && is_cheap(*node.inputs[0]));
}

/// One reader of a subplan that has several, such as a CTE.
///
/// Rule:  the first reader in a step runs the subplan and puts its change aside; each reader gives that.
/// State: none beyond the step, and the subplan's only once.
/// Cost:  consolidating the change once, and decoding it for each reader.
class Shared final : public Operator {
 public:
  Shared(const plan::Shared& shared, Compiler& compiler)
      : subplan_(compiler.compile(*shared.plan)),
        number_(shared.plan->number),
        runs_directly_(shared.plan->readers == 1 || is_cheap(*shared.plan->root)),
        layout_(Layout::spread(compiler.plan(), shared.plan->root->columns)),
        read_(runs_directly_ ? shared.plan->root->columns : plan::united({}, shared.sources)),
        outputs_(read_, shared.sources) {}

  void run(Step& step, const Consumer& out) const override {
    if (runs_directly_) {
      subplan_->run(step, outputs_.before(out));
      return;
    }
    if (!step.shared.contains(number_)) step.shared.emplace(number_, collect(step, *subplan_, layout_));
    emit_all(step.shared.at(number_), layout_, read_, outputs_.before(out));
  }

 private:
  OperatorPtr subplan_;
  std::size_t number_;
  bool runs_directly_;
  Layout layout_;
  Columns read_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Shared& shared, plan::Node&, Compiler& compiler) {
  return std::make_shared<Shared>(shared, compiler);
}

}  // namespace deltaic::operators
