#include "operators/forecast.hpp"

#include "operators/frontier.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::operators {
namespace {

using store::Time;

constexpr Time kQuarterHour = 15 * duckdb::Interval::MICROS_PER_MINUTE;

/// Ever longer spans. For the first hours they miss no change of a zone's clocks, which turns local time
/// back.
std::vector<Time> spans_to_try() {
  constexpr Time kCloselyWatched = 12 * kQuarterHour;
  constexpr Time kCentury = 36'525 * store::kOneDay;
  std::vector<Time> spans{duckdb::Interval::MICROS_PER_MSEC};
  while (spans.back() < kCentury)
    spans.push_back(spans.back() +
                    (spans.back() < kCloselyWatched ? std::min(spans.back(), kQuarterHour) : spans.back()));
  return spans;
}

Time search_times(Time from, const FirstThatHolds& first_that_holds) {
  constexpr Time kPartsInARound = 16;
  static const std::vector<Time> kSpans = spans_to_try();
  std::vector<Time> times = kSpans;
  for (Time& time : times) time += from;
  for (Time found = store::kEndOfTime; !times.empty();) {
    const std::size_t first = first_that_holds(times);
    if (first > 0) from = times[first - 1];
    if (first < times.size()) found = times[first];
    if (found == store::kEndOfTime || found == from + 1) return found;
    times.clear();
    const Time stride = std::max<Time>(1, (found - from) / kPartsInARound);
    for (Time time = from + stride; time < found; time += stride) times.push_back(time);
  }
  return store::kEndOfTime;
}

}  // namespace

Time first_time_when(Time from, const FirstThatHolds& first_that_holds) try {
  return from > store::kEndOfTime / 2 ? store::kEndOfTime : search_times(from, first_that_holds);
} catch (const duckdb::Exception&) {
  // An expression fails at some later time, which may never come.
  return from + duckdb::Interval::MICROS_PER_SEC;
}

duckdb::Vector values_at(duckdb::ClientContext& context, const duckdb::Expression& value,
                         std::span<const Time> times) {
  duckdb::DataChunk input;
  input.data.push_back(store::time_vector(times, duckdb::LogicalType::TIMESTAMP_TZ));
  const plan::Expr resolved = plan::resolve(value, {0});
  duckdb::Vector values(resolved->GetReturnType(), times.size());
  duckdb::ExpressionExecutor(context, *resolved).ExecuteExpression(input, values);
  return values;
}

void encode_values_at(const Step& step, const duckdb::Expression& value, std::span<const Time> times,
                      duckdb::DataChunk& rows, RowEncoder& encoder) {
  rows.data.clear();
  rows.data.push_back(values_at(*step.connection.context, value, times));
  rows.SetCardinalityUnsafe(times.size());
  encoder.encode(rows);
}

Time next_move(const Step& step, const duckdb::Expression& hand) {
  const Time now = step.clock.now;
  RowEncoder encoder(exact_fields(1));
  duckdb::DataChunk rows;
  encode_values_at(step, hand, {&now, 1}, rows, encoder);
  std::string place(encoder.row(0));
  const FirstThatHolds has_moved = [&](std::span<const Time> times) {
    encode_values_at(step, hand, times, rows, encoder);
    std::size_t first = 0;
    while (first < times.size() && encoder.row(first) == place) ++first;
    return first;
  };
  const Time next = first_time_when(now, has_moved);
  const Time second = duckdb::Interval::MICROS_PER_SEC;
  if (next >= now + second) return next;
  encode_values_at(step, hand, {&next, 1}, rows, encoder);
  place = encoder.row(0);
  const Time soon = next + second / 2;
  return has_moved({&soon, 1}) == 0 ? now + second : next;
}

void await_final(Step& step, const plan::Frontier& frontier, Time time) {
  if (!step.clock.awaited || time == store::kNoTime) return;
  for (const auto& [stream, watermark] : step.streams->watermarks) {
    const FirstThatHolds is_final = [&, id = stream](std::span<const Time> watermarks) -> std::size_t {
      const std::vector<Time> reached = earliest_reached(*step.connection.context, frontier, id, watermarks);
      return std::ranges::find_if(reached, [&](Time below) { return below > time; }) - reached.begin();
    };
    if (is_final({&watermark, 1}) == 0) continue;
    step.clock.await(stream, first_time_when(std::max<Time>(watermark, 0), is_final));
  }
}

std::optional<MovingBound> MovingBound::of(plan::Node& input, const plan::Plan& plan) {
  MovingBound bound;
  if (auto* clock = input.as<plan::Clock>(); clock != nullptr && clock->is_monotone) {
    clock->is_compared = true;
    bound.clock_ = clock->value->Copy();
  } else if (const auto* range = input.as<plan::RangeStart>()) {
    bound.range_ = *range;
  } else {
    return std::nullopt;
  }
  bound.type_ = plan.type(input.columns[0]);
  return bound;
}

void MovingBound::watch(Step& step,
                        const std::function<std::size_t(duckdb::DataChunk&)>& first_that_matters) const {
  const FirstThatHolds matters = [&](std::span<const Time> times) {
    duckdb::DataChunk values;
    values.data.push_back(clock_ ? values_at(*step.connection.context, *clock_, times)
                                 : store::time_vector(times, type_));
    values.SetCardinalityUnsafe(times.size());
    return first_that_matters(values);
  };
  if (clock_) return step.clock.wake_at(first_time_when(step.clock.now, matters));
  const Time watermark = std::max<Time>(step.transaction.get(range_.table)->contents.timeline.watermark, 0);
  const Time start = first_time_when(watermark - range_.span, matters);
  if (start != store::kEndOfTime) step.clock.await(range_.table, start + range_.span);
}

}  // namespace deltaic::operators
