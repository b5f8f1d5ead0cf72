#include "operators/compiler.hpp"
#include "operators/forecast.hpp"

namespace deltaic::operators {
namespace {

/// One row, with a value that follows from the time of the refresh. Mostly a `Threshold` compares rows with
/// it.
///
/// Rule:  when the value has changed, replace the row.
/// State: none; the old time is in the view's progress.
/// Cost:  one row.
class Clock final : public Operator {
 public:
  explicit Clock(plan::Clock& clock) : value_(clock.value->Copy()), reason_(clock.reason) {
    if (!clock.is_compared) hands_ = std::move(clock.hands);
  }

  void run(Step& step, const Consumer& out) const override {
    if (step.is_repeat) return;
    for (const plan::Expr& hand : hands_) step.clock.wake_at(next_move(step, *hand));
    const std::array times{step.clock.now, step.is_first() ? step.clock.now : step.clock.before};
    duckdb::DataChunk rows;
    RowEncoder encoder(exact_fields(1));
    encode_values_at(step, *value_, times, rows, encoder);
    if (!step.is_first() && encoder.row(0) == encoder.row(1)) return;
    if (!step.is_first() && !reason_.empty()) step.recomputed.push_back(reason_);
    const std::array<Weight, 2> weights{1, -1};
    send_rows_if(
        0, {rows, weights.data()}, [&](std::size_t row) { return row == 0 || !step.is_first(); }, out);
  }

 private:
  plan::Expr value_;
  std::string reason_;
  std::vector<plan::Expr> hands_;
};

}  // namespace

OperatorPtr make(plan::Clock& clock, plan::Node&, Compiler&) { return std::make_shared<Clock>(clock); }

}  // namespace deltaic::operators
