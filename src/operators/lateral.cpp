#include <duckdb/execution/execution_context.hpp>
#include <duckdb/parallel/thread_context.hpp>

#include "operators/compiler.hpp"
#include "operators/failing_rows.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// A table function whose arguments come from each row, such as `FROM t, range(t.n)`.
///
/// Rule:  each changed row gives the function's rows, with its weight.
/// State: none.
/// Cost:  one call of the function for each changed row.
class Lateral final : public Operator {
 public:
  Lateral(plan::Lateral& lateral, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        types_(compiler.plan().types(lateral.results)),
        outputs_(plan::united(node.inputs[0]->columns, lateral.results), node.columns),
        failing_(compiler.plan(), node.inputs[0]->columns),
        lateral_(std::move(lateral)) {
    for (const ColumnId argument : lateral_.arguments)
      positions_.push_back(plan::position_of(node.inputs[0]->columns, argument));
  }

  void run(Step& step, const Consumer& out) const override {
    PerWorker<Caller> callers;
    input_->run(step, [&](Worker worker, const Batch& batch) {
      Caller& caller = callers.get(worker, *step.connection.context, *this);
      const auto try_out = [&](const Batch& one) { call(caller, one, 0, [](std::size_t) {}); };
      const bool skips = step.streams != nullptr && step.streams->reject;
      for (std::size_t row = 0; row < batch.size(); ++row) {
        if (skips && !failing_.row_succeeds(step, batch, row, try_out)) continue;
        call(caller, batch, row, [&](std::size_t count) {
          for (std::size_t i = 0; i < count; ++i) caller.rows.set_index(i, row);
          caller.weights.assign(count, batch.weights[row]);
          outputs_.send(worker, batch.rows, &caller.rows, count, &caller.results, caller.weights.data(), out);
        });
      }
    });
  }

 private:
  struct Caller {
    Caller(duckdb::ClientContext& client, const Lateral& owner)
        : thread(client),
          context(client, thread, nullptr),
          start(owner.lateral_.bind_data.get(), owner.lateral_.function_columns, {}, nullptr) {
      const plan::Lateral& lateral = owner.lateral_;
      if (lateral.function.init_global != nullptr) global = lateral.function.init_global(client, start);
      results.Initialize(client, owner.types_);
    }
    duckdb::ThreadContext thread;
    duckdb::ExecutionContext context;
    duckdb::TableFunctionInitInput start;
    duckdb::unique_ptr<duckdb::GlobalTableFunctionState> global;
    duckdb::unique_ptr<duckdb::LocalTableFunctionState> local;
    duckdb::DataChunk results;
    duckdb::SelectionVector rows{kBatchRows};
    std::vector<Weight> weights;
  };

  /// Calls `deliver` with the number of rows each time that `caller.results` holds some.
  template <class Deliver>
  void call(Caller& caller, const Batch& batch, std::size_t row, Deliver deliver) const {
    duckdb::DataChunk arguments;
    for (const std::size_t position : positions_) {
      const duckdb::Vector& column = batch.rows.data[position];
      duckdb::ConstantVector::Reference(arguments.data.emplace_back(column.GetType(), 1), duckdb::count_t(1),
                                        column, row, batch.size());
    }
    // A call that fails takes its state with it.
    auto local = std::move(caller.local);
    if (!local && lateral_.function.init_local != nullptr)
      local = lateral_.function.init_local(caller.context, caller.start, caller.global.get());
    duckdb::TableFunctionInput input(lateral_.bind_data.get(), local.get(), caller.global.get());
    std::int64_t ordinal = 1;
    for (bool more = true; more;) {
      caller.results.Reset();
      more = lateral_.function.in_out_function(caller.context, input, arguments, caller.results) ==
             duckdb::OperatorResultType::HAVE_MORE_OUTPUT;
      const std::size_t count = caller.results.size();
      if (count == 0) continue;
      if (lateral_.ordinality) caller.results.data[*lateral_.ordinality].Sequence(ordinal, 1, count);
      caller.results.SetChildCardinality(count);
      ordinal += static_cast<std::int64_t>(count);
      deliver(count);
    }
    caller.local = std::move(local);
  }

  OperatorPtr input_;
  Types types_;
  Projection outputs_;
  FailingRows failing_;
  plan::Lateral lateral_;
  std::vector<std::size_t> positions_;
};

}  // namespace

OperatorPtr make(plan::Lateral& lateral, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Lateral>(lateral, node, compiler);
}

}  // namespace deltaic::operators
