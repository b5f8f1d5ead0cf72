#include "operators/compiler.hpp"
#include "operators/crossing_index.hpp"
#include "operators/emitter.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// Adds the outcome of a test of the row and the clock, such as `ts > now() - ttl`.
///
/// Rule:  find the time at which each changed row crosses. When the clock moves, test again the rows whose
///        time it passes, or is within their slack of. A value always comes from the test itself.
/// State: the rows, by slack and time.
/// Cost:  a search for each changed row, and two tests for each that the clock passes or is near.
class Crossing final : public Operator {
 public:
  Crossing(const plan::Crossing& crossing, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        index_(compiler.plan(), crossing, node.inputs[0]->columns),
        outputs_(plan::united(index_.columns(), {crossing.result}), node.columns),
        slot_(compiler.add_index(index_.layout())) {}

  void run(Step& step, const Consumer& out) const override {
    const store::Time now = step.clock.now;
    const store::Time before = step.time_before();
    Collector placed(index_.layout(), step.blobs());
    input_->run(step, [&](Worker worker, const Batch& batch) { index_.add(step, worker, batch, placed); });
    const Revision rows = step.revise(slot_, placed.finish());

    Collector gone(index_.layout(), step.blobs());
    emit_all(rows.change, index_.layout(), index_.columns(), [&](Worker worker, const Batch& batch) {
      const auto comes = [&](std::size_t row) { return batch.weights[row] > 0; };
      send_rows_if(worker, batch, comes,
                   [&](Worker, const Batch& some) { give(step, worker, some, now, out); });
      send_rows_if(worker, batch, std::not_fn(comes), [&](Worker, const Batch& some) {
        give(step, worker, some, before, out);
        gone.add(worker, some);
      });
    });
    if (before != now) {
      Index staying = rows.before;
      staying.add(gone.finish());
      index_.find_crossed(step, staying, before, [&](Worker worker, const Batch& crossed) {
        give(step, worker, {crossed.rows, negated(crossed).data()}, before, out);
        give(step, worker, crossed, now, out);
      });
    }
    if (!step.is_repeat || !rows.change.runs.empty()) index_.watch(step, rows.after());
  }

 private:
  void give(const Step& step, Worker worker, const Batch& batch, store::Time time,
            const Consumer& out) const {
    duckdb::DataChunk outcomes;
    outcomes.data.push_back(index_.search().test_at(*step.connection.context, batch.rows, time));
    outputs_.send(worker, batch.rows, nullptr, batch.size(), &outcomes, batch.weights, out);
  }

  OperatorPtr input_;
  CrossingIndex index_;
  Projection outputs_;
  Slot slot_;
};

}  // namespace

OperatorPtr make(plan::Crossing& crossing, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Crossing>(crossing, node, compiler);
}

}  // namespace deltaic::operators
