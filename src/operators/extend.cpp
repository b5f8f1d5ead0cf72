#include <duckdb/execution/expression_executor.hpp>

#include "operators/compiler.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// Computes columns: a projection, the rows of `VALUES`, or a row for each grouping set.
///
/// Rule:  evaluate each variant on the change.
/// State: none.
/// Cost:  one vectorized evaluation of the changed rows for each variant.
class Extend final : public Operator {
 public:
  Extend(const plan::Extend& extend, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        types_(compiler.plan().types(extend.targets)),
        outputs_(plan::united(node.inputs[0]->columns, extend.targets), node.columns) {
    for (const auto& variant : extend.variants) {
      auto& resolved = variants_.emplace_back();
      for (const plan::Expr& value : variant)
        resolved.push_back(plan::resolve(*value, node.inputs[0]->columns));
    }
  }

  void run(Step& step, const Consumer& out) const override {
    PerWorker<Scratch> scratches;
    input_->run(step, [&](Worker worker, const Batch& batch) {
      Scratch& scratch = scratches.get(worker, types_);
      for (const auto& variant : variants_) {
        if (!types_.empty()) {
          if (!scratch.executor || variants_.size() > 1)
            scratch.executor.emplace(*step.connection.context, variant);
          scratch.values.Reset();
          scratch.executor->Execute(batch.rows, scratch.values);
        }
        outputs_.send(worker, batch.rows, nullptr, batch.size(), &scratch.values, batch.weights, out);
      }
    });
  }

 private:
  struct Scratch {
    explicit Scratch(const Types& types) {
      if (!types.empty()) values.Initialize(duckdb::Allocator::DefaultAllocator(), types);
    }
    /// Of the variant at hand only, since `VALUES` can have thousands.
    std::optional<duckdb::ExpressionExecutor> executor;
    duckdb::DataChunk values;
  };

  OperatorPtr input_;
  Types types_;
  std::vector<duckdb::vector<plan::Expr>> variants_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Extend& extend, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Extend>(extend, node, compiler);
}

}  // namespace deltaic::operators
