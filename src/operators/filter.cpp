#include "operators/compiler.hpp"
#include "operators/predicate.hpp"

namespace deltaic::operators {
namespace {

/// Keeps the rows that meet a condition.
///
/// Rule:  filter the change.
/// State: none.
/// Cost:  one vectorized evaluation of the changed rows.
class Filter final : public Operator {
 public:
  Filter(const plan::Filter& filter, plan::Node& node, Compiler& compiler)
      : condition_(conjunction_of(filter.conditions, node.inputs[0]->columns)),
        failing_(compiler.plan(), node.inputs[0]->columns),
        outputs_(node.inputs[0]->columns, node.columns) {
    plan::Node& input = *node.inputs[0];
    input_ =
        input.as<plan::Scan>() != nullptr ? make_scan(input, filter.conditions) : compiler.compile(input);
  }

  void run(Step& step, const Consumer& out) const override {
    PerWorker<Predicate> predicates;
    input_->run(step, [&](Worker worker, const Batch& batch) {
      Predicate& predicate = predicates.get(worker, *step.connection.context, *condition_);
      predicate.select(step, failing_, batch);
      predicate.send(worker, batch, outputs_, out);
    });
  }

 private:
  OperatorPtr input_;
  plan::Expr condition_;
  FailingRows failing_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Filter& filter, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Filter>(filter, node, compiler);
}

}  // namespace deltaic::operators
