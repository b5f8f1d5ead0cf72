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
    evaluate(step, *value_, times, rows, encoder);
    if (!step.is_first() && encoder.row(0) == encoder.row(1)) return;
    if (!step.is_first() && !reason_.empty()) step.recomputed.push_back(reason_);
    const std::array<Weight, 2> weights{1, -1};
    send_rows_if(
        0, {rows, weights.data()}, [&](std::size_t row) { return row == 0 || !step.is_first(); }, out);
  }

 private:
  static void evaluate(const Step& step, const duckdb::Expression& value, std::span<const store::Time> times,
                       duckdb::DataChunk& rows, RowEncoder& encoder) {
    rows.data.clear();
    rows.data.push_back(values_at(*step.connection.context, value, times));
    rows.SetCardinalityUnsafe(times.size());
    encoder.encode(rows);
  }

  /// A hand that never rests, such as `now()` itself, counts as moving once a second.
  static store::Time next_move(const Step& step, const duckdb::Expression& hand) {
    const store::Time now = step.clock.now;
    RowEncoder encoder(exact_fields(1));
    duckdb::DataChunk rows;
    evaluate(step, hand, {&now, 1}, rows, encoder);
    std::string place(encoder.row(0));
    const FirstThatHolds has_moved = [&](std::span<const store::Time> times) {
      evaluate(step, hand, times, rows, encoder);
      std::size_t first = 0;
      while (first < times.size() && encoder.row(first) == place) ++first;
      return first;
    };
    const store::Time next = first_time_when(now, has_moved);
    const store::Time second = duckdb::Interval::MICROS_PER_SEC;
    if (next >= now + second) return next;
    evaluate(step, hand, {&next, 1}, rows, encoder);
    place = encoder.row(0);
    const store::Time soon = next + second / 2;
    return has_moved({&soon, 1}) == 0 ? now + second : next;
  }

  plan::Expr value_;
  std::string reason_;
  std::vector<plan::Expr> hands_;
};

}  // namespace

OperatorPtr make(plan::Clock& clock, plan::Node&, Compiler&) { return std::make_shared<Clock>(clock); }

}  // namespace deltaic::operators
