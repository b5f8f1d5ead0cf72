// Finds out when the clock, or a watermark that follows it, will next change a view's rows. That only tells a
// follower when to wake: a refresh gives the right rows at any time.
#pragma once

#include "operators/operator.hpp"
#include "plan/node.hpp"
#include "zset/encoding.hpp"

namespace deltaic::operators {

/// The place of the first of some times at which something holds, or else their number.
using FirstThatHolds = std::function<std::size_t(std::span<const store::Time>)>;

/// The first time after `from` at which it holds, provided that it then does for a while. `kEndOfTime` if
/// there is none in a century.
store::Time first_time_when(store::Time from, const FirstThatHolds& first_that_holds);

/// The value of an expression of a `plan::Clock` at each of these times.
duckdb::Vector values_at(duckdb::ClientContext& context, const duckdb::Expression& value,
                         std::span<const store::Time> times);

/// The same as the one column of `rows`, and in `encoder`.
void encode_values_at(const Step& step, const duckdb::Expression& value, std::span<const store::Time> times,
                      duckdb::DataChunk& rows, RowEncoder& encoder);

/// When a hand of a `plan::Clock` next moves. One that never rests, such as `now()`, does so once a second.
store::Time next_move(const Step& step, const duckdb::Expression& hand);

/// Has the step await the watermarks by which rows at this time are final.
void await_final(Step& step, const plan::Frontier& frontier, store::Time time);

/// The right input of a `Threshold`, if that is the clock or the start of a range.
class MovingBound {
 public:
  /// Takes over from a clock the duty to say when it is due, so call it before that is compiled.
  static std::optional<MovingBound> of(plan::Node& input, const plan::Plan& plan);

  bool is_watched(const Step& step) const { return clock_ || step.clock.awaited; }
  /// Tells the step when the bound will first have a value that `matters`. That gets the values in turn.
  void watch(Step& step, const std::function<std::size_t(duckdb::DataChunk&)>& first_that_matters) const;

 private:
  std::shared_ptr<const duckdb::Expression> clock_;
  plan::RangeStart range_;
  duckdb::LogicalType type_;
};

}  // namespace deltaic::operators
