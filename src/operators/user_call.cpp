#include "deltaic/error.hpp"
#include "operators/compiler.hpp"
#include "operators/failing_rows.hpp"
#include "operators/function_results.hpp"
#include "operators/projection.hpp"
#include "plan/properties.hpp"

namespace deltaic::operators {
namespace {

/// Adds what one of the user's functions gives.
///
/// Rule:  look up the result for each changed row's arguments, and run the function only where there is none.
/// State: a result for each distinct argument that some row has. A continuous table keeps none for rows that
///        cannot leave, since those would pile up for ever.
/// Cost:  a probe for each distinct argument of a batch, and a call for each new one.
class UserCall final : public Operator {
 public:
  UserCall(const plan::UserCall& call, plan::Node& node, Compiler& compiler)
      : function_(call.function),
        holder_(compiler.plan().continuity && plan::is_append_only(*node.inputs[0])
                    ? std::nullopt
                    : std::optional<std::size_t>(0)),
        input_(compiler.compile(*node.inputs[0])),
        arguments_(node.inputs[0]->columns, call.arguments),
        failing_(compiler.plan(), node.inputs[0]->columns),
        outputs_(plan::united(node.inputs[0]->columns, {call.result}), node.columns) {}

  void run(Step& step, const Consumer& out) const override {
    input_->run(step, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      const Consumer send = [&](Worker, const Batch& rows) {
        duckdb::DataChunk values;
        values.data.push_back(results_for(step, rows, holder_));
        outputs_.send(worker, rows.rows, nullptr, rows.size(), &values, rows.weights, out);
      };
      const FailingRows::Evaluate try_out = [&](const Batch& rows) {
        try {
          results_for(step, rows, std::nullopt);
        } catch (const QueryError& error) {
          throw duckdb::InvalidInputException(error.what());
        }
      };
      const bool skips = step.streams != nullptr && step.streams->reject;
      if (!skips || FailingRows::succeeds(step, batch, try_out)) return send(worker, batch);
      send_rows_if(
          worker, batch, [&](std::size_t row) { return failing_.row_succeeds(step, batch, row, try_out); },
          send);
    });
  }

 private:
  duckdb::Vector results_for(const Step& step, const Batch& batch, std::optional<std::size_t> holder) const {
    duckdb::Vector values(function_->result, batch.size());
    const Consumer find = [&](Worker, const Batch& arguments) {
      step.results->find(*function_, arguments, holder, values);
    };
    arguments_.before(find)(0, batch);
    return values;
  }

  sql::UserFunctionPtr function_;
  std::optional<std::size_t> holder_;
  OperatorPtr input_;
  Projection arguments_;
  FailingRows failing_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::UserCall& call, plan::Node& node, Compiler& compiler) {
  return std::make_shared<UserCall>(call, node, compiler);
}

}  // namespace deltaic::operators
