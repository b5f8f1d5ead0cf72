#include "plan/time_trace.hpp"

#include <duckdb/common/enums/date_part_specifier.hpp>
#include <duckdb/planner/expression/list.hpp>

#include "plan/clock_changes.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::plan {
namespace {

using duckdb::Interval;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using store::Time;

constexpr Time kHour = Interval::MICROS_PER_HOUR;
constexpr Time kDay = Interval::MICROS_PER_DAY;
/// The most that daylight saving moves a clock, and that a zone is away from UTC.
constexpr Time kClockChange = 2 * kHour;
constexpr Time kZoneOffset = 15 * kHour;
/// Longer intervals are not traced, which keeps the sums of spans far from overflow.
constexpr std::int64_t kMaxDays = 400'000;

bool has_zone(const LogicalType& type) {
  return type.id() == LogicalTypeId::TIMESTAMP_TZ || type.id() == LogicalTypeId::TIMESTAMP_TZ_NS;
}

const duckdb::Value* constant_in(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT) return nullptr;
  const duckdb::Value& value = expression.Cast<duckdb::BoundConstantExpression>().GetValue();
  return value.IsNull() ? nullptr : &value;
}

/// An interval, or a number of days.
std::optional<duckdb::interval_t> interval_in(const duckdb::Expression& expression) {
  const duckdb::Value* value = constant_in(expression);
  if (value == nullptr || (value->type() != LogicalType::INTERVAL && value->type() != LogicalType::INTEGER))
    return std::nullopt;
  const auto interval = value->type() == LogicalType::INTERVAL
                            ? value->GetValue<duckdb::interval_t>()
                            : duckdb::interval_t{0, value->GetValue<std::int32_t>(), 0};
  const std::int64_t days = std::abs(std::int64_t{interval.months}) * 31 +
                            std::abs(std::int64_t{interval.days}) + std::abs(interval.micros / kDay);
  return days <= kMaxDays ? std::optional(interval) : std::nullopt;
}

std::optional<duckdb::interval_t> truncation_unit(const duckdb::Expression& expression) {
  using enum duckdb::DatePartSpecifier;
  static const std::map<duckdb::DatePartSpecifier, duckdb::interval_t> kUnits{
      {MICROSECONDS, {0, 0, 1}},
      {MILLISECONDS, {0, 0, Interval::MICROS_PER_MSEC}},
      {SECOND, {0, 0, Interval::MICROS_PER_SEC}},
      {MINUTE, {0, 0, Interval::MICROS_PER_MINUTE}},
      {HOUR, {0, 0, kHour}},
      {DAY, {0, 1, 0}},
      {WEEK, {0, 7, 0}},
      {MONTH, {1, 0, 0}},
      {QUARTER, {3, 0, 0}},
      {YEAR, {12, 0, 0}}};
  const duckdb::Value* name = constant_in(expression);
  duckdb::DatePartSpecifier part{};
  if (name == nullptr || !duckdb::TryGetDatePartSpecifier(name->ToString(), part) || !kUnits.contains(part))
    return std::nullopt;
  return kUnits.at(part);
}

/// How long the interval can be, wherever it starts, on a clock that changes by up to `clock_change`.
Span length_of(const duckdb::interval_t& interval, Time clock_change) {
  const Time fixed = interval.days * kDay + interval.micros;
  const Time slack = interval.months != 0 || interval.days != 0 ? clock_change : 0;
  const Time shortest = Time{interval.months} * 28 * kDay;
  const Time longest = Time{interval.months} * 31 * kDay;
  return {std::min(shortest, longest) + fixed - slack, std::max(shortest, longest) + fixed + slack};
}

Frontier mapped(const Frontier& frontier, const std::function<Expr(Expr)>& apply) {
  Frontier result;
  for (const FrontierPath& path : frontier) result.push_back({path.input, apply(path.earliest->Copy())});
  return result;
}

Expr with_operand(const duckdb::BoundFunctionExpression& call, std::size_t operand, Expr value) {
  Expr copy = call.Copy();
  copy->Cast<duckdb::BoundFunctionExpression>().GetChildrenMutable()[operand] = std::move(value);
  return copy;
}

/// Through a function that never gives less for more, and moves its operand by `moves`.
Trace through_monotone(const duckdb::BoundFunctionExpression& call, std::size_t operand, Trace from,
                       Span moves) {
  from.offset = from.offset + moves;
  from.frontier =
      mapped(from.frontier, [&](Expr value) { return with_operand(call, operand, std::move(value)); });
  from.shift += moves.low;
  if (moves.low != moves.high) from.twin.reset();
  return from;
}

}  // namespace

Span difference(const Trace& a, const Trace& b) {
  if (a.twin && a.twin == b.twin) return {a.shift - b.shift, a.shift - b.shift};
  return a.offset - b.offset;
}

Tracer::Tracer(Builder& build) : build_(build) {
  duckdb::Value zone;
  if (!build.context().TryGetCurrentSetting("TimeZone", zone)) return;
  zone_ = zone.ToString();
  in_utc_ = zone_ == "UTC" || zone_ == "Etc/UTC";
  hours_come_in_order_ = zone_ != "Antarctica/Troll" && zone_ != "Pacific/Chatham" && zone_ != "NZ-CHAT";
}

Time Tracer::slack_in(const std::string& zone) const {
  return std::max(kClockChange, clock_changes(build_, zone).largest);
}

/// A truncated time falls when the clocks go back over the start of its unit. So the frontier stands still
/// from the first of the repeated times until the change.
Frontier Tracer::held_before_setbacks(const Frontier& frontier) const {
  const auto& setbacks = clock_changes(build_, zone_).setbacks;
  if (setbacks.empty()) return frontier;
  return mapped(frontier, [&](Expr value) {
    const auto moment = [&](Time time) {
      return build_.cast(constant(duckdb::Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(time))),
                         value->GetReturnType());
    };
    auto held = duckdb::make_uniq<duckdb::BoundCaseExpression>(value->GetReturnType());
    for (const auto& [time, by] : setbacks) {
      // DuckDB takes a repeated time for its second coming, so the frontier is that of the moment before.
      const Time before = time - by - 1;
      held->CaseChecksMutable().push_back(
          {both(compare(duckdb::ExpressionType::COMPARE_GREATERTHAN, value->Copy(), moment(before)),
                compare(duckdb::ExpressionType::COMPARE_LESSTHAN, value->Copy(), moment(time))),
           moment(before)});
    }
    held->ElseMutable() = std::move(value);
    return Expr(std::move(held));
  });
}

bool Tracer::follows_local_clock(const LogicalType& type) const { return has_zone(type) && !in_utc_; }

Frontier Tracer::shifted(const Frontier& frontier, Time by, const LogicalType& type) const {
  return mapped(frontier, [&](Expr value) {
    if (by == 0 && value->GetReturnType() == type) return value;
    Expr micros =
        build_.call("+", build_.call("epoch_us", std::move(value)), constant(duckdb::Value::BIGINT(by)));
    return build_.cast(build_.call(has_zone(type) ? "make_timestamptz" : "make_timestamp", std::move(micros)),
                       type);
  });
}

std::optional<Trace> Tracer::trace(const duckdb::Expression& expression, const Traces& columns) const {
  if (const auto column = as_column(expression))
    return columns.contains(*column) ? std::optional(columns.at(*column)) : std::nullopt;
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION ||
      !store::is_time_type(expression.GetReturnType()))
    return std::nullopt;
  const auto& call = expression.Cast<Function>();
  const auto& operands = call.GetChildren();
  const auto varies = [](const Expr& operand) { return constant_in(*operand) == nullptr; };
  if (std::ranges::count_if(operands, varies) != 1) return std::nullopt;
  const auto operand = static_cast<std::size_t>(std::ranges::find_if(operands, varies) - operands.begin());
  std::optional<Trace> from = trace(*operands[operand], columns);
  if (!from) return std::nullopt;

  const auto& name = call.Function().GetName();
  if (duckdb::BoundCastExpression::IsCast(call) || name == "timezone")
    return through_cast(call, operand, std::move(*from));
  if (operands.size() == 2 && (name == "+" || (name == "-" && operand == 0)))
    return through_shift(call, operand, std::move(*from));
  if (operand == 1 && (name == "time_bucket" || name == "date_trunc" || name == "datetrunc"))
    return through_bucket(call, operand, std::move(*from));
  return std::nullopt;
}

std::optional<Trace> Tracer::through_shift(const Function& call, std::size_t operand, Trace from) const {
  const auto interval = interval_in(*call.GetChildren()[1 - operand]);
  if (!interval) return std::nullopt;
  const bool counts_days = interval->months != 0 || interval->days != 0;
  Span moves =
      length_of(*interval, counts_days && follows_local_clock(call.GetReturnType()) ? slack_in(zone_) : 0);
  if (call.Function().GetName() == "-") moves = Span{} - moves;
  if (moves.low == moves.high) return through_monotone(call, operand, std::move(from), moves);
  // Month ends and changes of clocks can put a later time before an earlier one.
  return through_any(call, from, moves);
}

/// Through a function that may give less for more. Only its least shift is certain.
Trace Tracer::through_any(const Function& call, const Trace& from, Span moves) const {
  return {.offset = from.offset + moves,
          .frontier = shifted(from.frontier, moves.low, call.GetReturnType()),
          .source = from.source};
}

std::optional<Trace> Tracer::through_bucket(const Function& call, std::size_t operand, Trace from) const {
  const auto& operands = call.GetChildren();
  const bool truncates = call.Function().GetName() != "time_bucket";
  const auto width = truncates ? truncation_unit(*operands[0]) : interval_in(*operands[0]);
  if (!width) return std::nullopt;
  const bool names_zone = operands.size() > 2 && operands[2]->GetReturnType() == LogicalType::VARCHAR;
  const bool is_local = names_zone || follows_local_clock(call.GetReturnType());
  const bool counts_days = width->months != 0 || width->days != 0;
  const Time slack =
      is_local && counts_days ? slack_in(names_zone ? constant_in(*operands[2])->ToString() : zone_) : 0;
  Time longest = length_of(*width, slack).high;
  if (call.GetReturnType() == LogicalType::DATE && width->micros != 0) longest += kDay;
  if (longest <= 0) return std::nullopt;
  Span moves{1 - longest, 0};
  if (truncates && longest >= kHour && follows_local_clock(call.GetReturnType())) {
    if (longest == kHour && !hours_come_in_order_)
      return through_any(call, from, moves + Span{-kClockChange, kClockChange});
    // Where the clock repeats a time, DuckDB truncates to its second coming, which can be still ahead.
    moves.high = kHour;
    for (const auto& setback : clock_changes(build_, zone_).setbacks)
      moves.high = std::max(moves.high, setback.by);
    from.frontier = held_before_setbacks(from.frontier);
    // A change of half an hour makes one hour longer.
    if (longest == kHour) moves.low -= clock_changes(build_, zone_).setbacks.empty() ? kHour / 2 : kHour;
  }
  return through_monotone(call, operand, std::move(from), moves);
}

std::optional<Trace> Tracer::through_cast(const Function& call, std::size_t operand, Trace from) const {
  const LogicalType& source = call.GetChildren()[operand]->GetReturnType();
  const LogicalType& target = call.GetReturnType();
  const bool is_cast = duckdb::BoundCastExpression::IsCast(call);
  if (is_cast && duckdb::BoundCastExpression::IsTryCast(call)) return std::nullopt;
  Span moves;
  if (target == LogicalType::DATE && source != target) moves.low = 1 - kDay;
  if (target == LogicalType::TIMESTAMP_S) moves = {-Interval::MICROS_PER_SEC, Interval::MICROS_PER_SEC};
  if (target == LogicalType::TIMESTAMP_MS) moves = {-Interval::MICROS_PER_MSEC, Interval::MICROS_PER_MSEC};
  if (has_zone(source) == has_zone(target) || (is_cast && in_utc_))
    return through_monotone(call, operand, std::move(from), moves);

  // A local clock repeats an hour and skips one, but its days come in order.
  const auto start_of_day = [&](Expr local) {
    const LogicalType type = local->GetReturnType();
    return build_.cast(build_.cast(std::move(local), LogicalType::DATE), type);
  };
  Frontier frontier = mapped(from.frontier, [&](Expr value) {
    return has_zone(source) ? start_of_day(with_operand(call, operand, std::move(value)))
                            : with_operand(call, operand, start_of_day(std::move(value)));
  });
  return Trace{.offset = from.offset + moves + Span{-kZoneOffset, kZoneOffset},
               .frontier = std::move(frontier),
               .source = from.source};
}

std::optional<Trace> Tracer::trace_elements(const duckdb::Expression& list, const Traces& columns) const {
  if (list.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return std::nullopt;
  const auto& call = list.Cast<Function>();
  const auto& operands = call.GetChildren();
  if ((call.Function().GetName() != "range" && call.Function().GetName() != "generate_series") ||
      operands.size() != 3)
    return std::nullopt;
  const auto first = trace(*operands[0], columns);
  const auto last = trace(*operands[1], columns);
  const auto step = interval_in(*operands[2]);
  if (!first || !last || !step || length_of(*step, 0).low <= 0) return std::nullopt;
  return Trace{
      .offset = {first->offset.low, last->offset.high}, .frontier = first->frontier, .source = first->source};
}

}  // namespace deltaic::plan
