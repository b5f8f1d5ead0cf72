#include <duckdb/execution/expression_executor.hpp>

#include "operators/compiler.hpp"
#include "operators/failing_rows.hpp"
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
        failing_(compiler.plan(), node.inputs[0]->columns),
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
        if (!scratch.executor || variants_.size() > 1) scratch.use(*step.connection.context, variant);
        const FailingRows::Evaluate evaluate = [&](const Batch& rows) { scratch.evaluate(rows); };
        const auto send = [&](const Batch& rows) {
          outputs_.send(worker, rows.rows, nullptr, rows.size(), &scratch.values, rows.weights, out);
        };
        if (FailingRows::succeeds(step, batch, evaluate)) {
          send(batch);
          continue;
        }
        const auto succeeds = [&](std::size_t row) {
          return failing_.row_succeeds(step, batch, row, evaluate);
        };
        send_rows_if(worker, batch, succeeds, [&](Worker, const Batch& rest) {
          evaluate(rest);
          send(rest);
        });
      }
    });
  }

 private:
  struct Scratch {
    explicit Scratch(const Types& types) {
      if (!types.empty()) values.Initialize(duckdb::Allocator::DefaultAllocator(), types);
    }
    void use(duckdb::ClientContext& context, const duckdb::vector<plan::Expr>& variant) {
      if (!variant.empty()) executor.emplace(context, variant);
    }
    void evaluate(const Batch& batch) {
      values.Reset();
      if (executor) executor->Execute(batch.rows, values);
    }

    /// Of the variant at hand only, since `VALUES` can have thousands.
    std::optional<duckdb::ExpressionExecutor> executor;
    duckdb::DataChunk values;
  };

  OperatorPtr input_;
  Types types_;
  std::vector<duckdb::vector<plan::Expr>> variants_;
  FailingRows failing_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Extend& extend, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Extend>(extend, node, compiler);
}

}  // namespace deltaic::operators
