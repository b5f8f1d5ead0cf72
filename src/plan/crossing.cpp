// A difference or a shift of the clock moves one way, but for short setbacks: clocks go back, a day has 25
// hours, and the last four days of March all have the same day a month before. So beside each function that
// keeps the order of times, this file says when it may not, and for how long.
#include "plan/crossing.hpp"

#include <cmath>

#include <duckdb/common/enums/date_part_specifier.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "plan/clock.hpp"
#include "store/rows/event_time.hpp"
#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

using duckdb::DatePartSpecifier;
using duckdb::Expression;
using duckdb::ExpressionType;
using duckdb::LogicalType;

bool moves(const Expression& value) { return contains(columns_in(value), Crossing::kTime); }

bool gives_time(const Expression& value) { return store::is_time_type(value.GetReturnType()); }

Expr bigint(std::int64_t value) { return constant(duckdb::Value::BIGINT(value)); }

Expr unless_it_fails(Expr value) {
  auto attempt = duckdb::make_uniq<duckdb::BoundOperatorExpression>(ExpressionType::OPERATOR_TRY,
                                                                    value->GetReturnType());
  attempt->GetChildrenMutable().push_back(std::move(value));
  return attempt;
}

Expr is_within(const Expression& value, std::int64_t least, std::int64_t greatest) {
  return both(compare(ExpressionType::COMPARE_GREATERTHANOREQUALTO, value.Copy(), bigint(least)),
              compare(ExpressionType::COMPARE_LESSTHANOREQUALTO, value.Copy(), bigint(greatest)));
}

/// The unit that is a call's first operand.
std::optional<DatePartSpecifier> unit_of(const Expression& call) {
  using enum DatePartSpecifier;
  const duckdb::Value* name = known_value(operand_of(call, 0));
  DatePartSpecifier unit{};
  if (name == nullptr || !duckdb::TryGetDatePartSpecifier(name->ToString(), unit)) return std::nullopt;
  const std::array units{MICROSECONDS, MILLISECONDS, SECOND, MINUTE, HOUR,    DAY,       WEEK,
                         MONTH,        QUARTER,      YEAR,   DECADE, CENTURY, MILLENNIUM};
  return std::ranges::count(units, unit) > 0 ? std::optional(unit) : std::nullopt;
}

/// Whether it writes a time so that later ones sort later, as `%Y-%m-%d` does; and as a number, if asked.
bool is_sortable_text(const Expression& call, bool has_only_digits) {
  const duckdb::Value* format =
      has_operands(call, "strftime", 2) ? known_value(operand_of(call, 1)) : nullptr;
  if (format == nullptr || format->type() != LogicalType::VARCHAR) return false;
  const std::string text = format->ToString();
  std::string fields;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%') {
      fields += text[++i];
    } else if (has_only_digits) {
      return false;
    }
  }
  return !fields.empty() && std::string_view("YmdHMS").starts_with(fields);
}

const Expression& without_midnight(const Expression& time) {
  const bool adds_it = duckdb::BoundCastExpression::IsCast(time) &&
                       time.GetReturnType() == LogicalType::TIMESTAMP &&
                       operand_of(time, 0).GetReturnType() == LogicalType::DATE;
  return adds_it ? operand_of(time, 0) : time;
}

/// Follows the time, as `Crossing::kTime`, up through an expression.
class Course {
 public:
  explicit Course(const Builder& build) : build_(build), zone_(setting_of(build, "TimeZone")) {}

  bool follows_test(const Expression& condition) {
    const auto test = as_comparison(condition);
    if (!test || !test->is_inequality() || setting_of(build_, "Calendar") != "gregorian") return false;
    if (moves(*test->left) && moves(*test->right))
      return keeps_pace(*test->left, *test->right) || keeps_pace(*test->right, *test->left);
    return follows(moves(*test->left) ? *test->left : *test->right);
  }

  /// Whether it moves one way. It is then NULL either always or never.
  bool follows(const Expression& value) {
    if (as_column(value)) return true;
    if (value.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return false;
    const Expression* moving = nullptr;
    for (const Expr& operand : value.Cast<duckdb::BoundFunctionExpression>().GetChildren()) {
      if (!moves(*operand)) continue;
      if (moving != nullptr) {
        return is_named(value, {"-", "age", "date_diff", "datediff", "date_sub", "datesub"}) &&
               operand->Equals(*moving) && gives_time(*moving) && Course(build_).follows(*moving);
      }
      moving = operand.get();
    }
    if (moving == nullptr) return false;
    // The whole years of an age, and the whole days of a difference, have fewer setbacks than those.
    if (has_operands(value, "year", 1) && has_operands(*moving, "age", 2)) {
      const Expression& first = operand_of(*moving, 0);
      const Expression& second = operand_of(*moving, 1);
      allow_for_zone(*moving);
      return (moves(first) != moves(second) || first.Equals(second)) &&
             follows(moves(first) ? first : second);
    }
    if (has_operands(value, "day", 1)) return is_difference(*moving) && follows(*moving);
    return keeps_order(value, *moving) && follows(*moving);
  }

  /// As in `Crossing`.
  Expr slack = bigint(0);
  /// Null, or true for a row whose test may change at any time.
  Expr is_erratic;

 private:
  static bool is_difference(const Expression& value) {
    return has_operands(value, "-", 2) && value.GetReturnType() == LogicalType::INTERVAL &&
           gives_time(operand_of(value, 0));
  }

  bool keeps_order(const Expression& call, const Expression& moving) {
    const bool is_cast = duckdb::BoundCastExpression::IsCast(call);
    if (is_cast && duckdb::BoundCastExpression::IsTryCast(call.Cast<duckdb::BoundFunctionExpression>()))
      return false;
    // A number may run at any pace, so nothing above it can say how long a setback lasts.
    if (has_operands(call, "to_timestamp", 1)) return known_value(*slack) != nullptr;
    if (moving.GetReturnType().IsNumeric())
      return call.GetReturnType().IsNumeric() && (is_cast || keeps_order_of_numbers(call, moving));
    if (moving.GetReturnType() == LogicalType::VARCHAR)
      return is_cast && call.GetReturnType().IsNumeric() && is_sortable_text(moving, true);
    if (moving.GetReturnType() == LogicalType::INTERVAL && is_named(call, {"+", "-"}))
      return call.GetReturnType() == LogicalType::INTERVAL;
    if (is_named(call, {"epoch", "epoch_ms", "epoch_us", "epoch_ns", "normalized_interval"})) return true;
    if (!gives_time(moving)) return false;
    if (is_named(call, {"+", "-"}) && gives_time(call)) return allow_for_shift(call, moving);
    if (has_operands(call, "timezone", 2)) {
      const duckdb::Value* zone = known_value(operand_of(call, 0));
      if (zone != nullptr) allow_for_zone(call, zone->ToString());
      return zone != nullptr;
    }
    if (is_named(call, {"date_trunc", "datetrunc"})) {
      add_slack(zone_slack(moving, zone_));
      return unit_of(call).has_value();
    }
    if (is_named(call, {"time_bucket"})) return allow_for_bucket(call, moving);
    allow_for_zone(call);
    if (is_sortable_text(call, false)) {
      constexpr std::int64_t kLastYear = 9999;
      is_erratic = negation(is_within(*part("year", moving), 1, kLastYear));
      return true;
    }
    if (has_operands(call, "age", 2)) {
      // An age of 30 days and an hour is more than one of a month.
      add_slack(choose(is_mid_month(moving, 6),
                       slack_unless(is_within(*build_.call("abs", part("day", call)), 1, 28), 2),
                       bigint(kMonthEndDays * store::kOneDay)));
      return true;
    }
    if (is_named(call, {"date_sub", "datesub"})) {
      using enum DatePartSpecifier;
      const auto unit = unit_of(call);
      const std::array of_months{MONTH, QUARTER, YEAR, DECADE, CENTURY, MILLENNIUM};
      if (std::ranges::count(of_months, unit) > 0)
        add_slack(slack_unless(is_mid_month(moving, 2), kMonthEndDays));
      return unit.has_value();
    }
    if (is_named(call, {"date_diff", "datediff"})) return unit_of(call).has_value();
    return is_cast ? gives_time(call) : is_named(call, {"-", "year", "isoyear", "decade", "last_day"});
  }

  static bool keeps_order_of_numbers(const Expression& call, const Expression& moving) {
    const bool is_first = &operand_of(call, 0) == &moving;
    if (!is_named(call, {"*", "/", "//"}))
      return is_named(call, {"+", "-"}) || (is_first && is_named(call, {"floor", "ceil", "round"}));
    const duckdb::Value* factor = known_value(operand_of(call, is_first ? 1 : 0));
    return factor != nullptr && std::isnormal(factor->GetValue<double>()) &&
           (is_first || is_named(call, {"*"}));
  }

  /// `now() - ttl` stays on one side of `now()`, unless the parts of the interval differ in sign.
  bool keeps_pace(const Expression& plain, const Expression& shifted) {
    const Expression& time = without_midnight(plain);
    if (!gives_time(time) || !Course(build_).follows(time)) return false;
    if (plain.Equals(shifted)) return true;
    if ((!has_operands(shifted, "+", 2) && !has_operands(shifted, "-", 2)) ||
        !without_midnight(operand_of(shifted, 0)).Equals(time) || moves(operand_of(shifted, 1)))
      return false;
    const Expression& span = operand_of(shifted, 1);
    if (span.GetReturnType() != LogicalType::INTERVAL) return span.GetReturnType().IsIntegral();
    Expr has_more;
    Expr has_less;
    for (const char* unit : {"year", "month", "day", "hour", "minute", "microseconds"}) {
      const auto add = [&](Expr& any, ExpressionType sign) {
        Expr has = compare(sign, part(unit, span), bigint(0));
        any = any ? either(std::move(any), std::move(has)) : std::move(has);
      };
      add(has_more, ExpressionType::COMPARE_GREATERTHAN);
      add(has_less, ExpressionType::COMPARE_LESSTHAN);
    }
    is_erratic = both(std::move(has_more), std::move(has_less));
    return true;
  }

  /// Only the days and months of an interval go by the calendar.
  bool allow_for_shift(const Expression& call, const Expression& time) {
    const Expression& span = operand_of(call, &operand_of(call, 0) == &time ? 1 : 0);
    if (span.GetReturnType() != LogicalType::INTERVAL) return span.GetReturnType().IsIntegral();
    const auto lacks = [&](const char* unit) {
      return compare(ExpressionType::COMPARE_EQUAL, part(unit, span), bigint(0));
    };
    const auto lacks_months = [&] { return both(lacks("year"), lacks("month")); };
    // Otherwise some time on the way is far from both the operand and the result.
    Expr is_simple = both(is_within(*part("hour", span), -23, 23),
                          either(lacks_months(), both(lacks("day"), is_mid_month(time, 2))));
    Expr by_calendar = build_.call("+", slack_unless(std::move(is_simple), kMonthEndDays),
                                   build_.call("+", zone_slack(time, zone_), zone_slack(call, zone_)));
    add_slack(choose(both(lacks_months(), lacks("day")), bigint(0), std::move(by_calendar)));
    return true;
  }

  /// A setback of what is made of a bucket lasts until the next one starts.
  bool allow_for_bucket(const Expression& call, const Expression& time) {
    const duckdb::Value* width = known_value(operand_of(call, 0));
    const bool has_origin = has_operands(call, "time_bucket", 3) && gives_time(operand_of(call, 2));
    if (width == nullptr || &operand_of(call, 1) != &time ||
        (!has_operands(call, "time_bucket", 2) && !has_origin))
      return false;
    const std::int64_t span = duckdb::Interval::GetMicro(width->GetValue<duckdb::interval_t>());
    if (span < kMonthEndDays * store::kOneDay && known_value(*slack) == nullptr)
      add_slack(build_.call("*", build_.call("least", slack->Copy(), bigint(1)), bigint(span)));
    return true;
  }

  void allow_for_zone(const Expression& call) { allow_for_zone(call, zone_); }

  void allow_for_zone(const Expression& call, const std::string& zone) {
    add_slack(zone_slack(call, zone));
    for (const Expr& operand : call.Cast<duckdb::BoundFunctionExpression>().GetChildren())
      add_slack(zone_slack(*operand, zone));
  }

  /// Thrice as much as the zone's clocks change within three days of the time. No two changes are so close.
  Expr zone_slack(const Expression& time, const std::string& zone) const {
    if (time.GetReturnType() != LogicalType::TIMESTAMP_TZ || is_utc(zone)) return bigint(0);
    const auto local = [&](std::int64_t days) {
      Expr then = build_.call("+", build_.call("epoch_us", time.Copy()), bigint(days * store::kOneDay));
      return build_.call("epoch_us", build_.call("timezone", constant(duckdb::Value(zone)),
                                                 build_.call("make_timestamptz", std::move(then))));
    };
    Expr change = build_.call("-", build_.call("-", local(3), local(-3)), bigint(6 * store::kOneDay));
    return build_.call("*", build_.call("abs", std::move(change)), bigint(3));
  }

  Expr part(const char* unit, const Expression& value) const {
    return build_.cast(build_.call("date_part", constant(duckdb::Value(unit)), value.Copy()),
                       LogicalType::BIGINT);
  }

  Expr is_mid_month(const Expression& time, std::int64_t first_day) const {
    constexpr std::int64_t kLastDay = 26;
    return is_within(*part("day", time), first_day, kLastDay);
  }

  static Expr slack_unless(Expr condition, std::int64_t days) {
    return choose(std::move(condition), bigint(0), bigint(days * store::kOneDay));
  }

  void add_slack(Expr more) {
    if (known_value(*more) == nullptr) slack = build_.call("+", std::move(slack), std::move(more));
  }

  /// Months differ by up to three days.
  static constexpr std::int64_t kMonthEndDays = 5;

  const Builder& build_;
  std::string zone_;
};

Expr over_crossing_time(const Builder& build, const Expression& value) {
  return at_time(build, value, *reference(Crossing::kTime, LogicalType::TIMESTAMP_TZ, "now()"));
}

/// In the least steps that a value of its type is likely to take.
Expr in_steps(const Builder& build, const Expression& value) {
  const LogicalType& type = value.GetReturnType();
  if (type == LogicalType::VARCHAR) return constant(duckdb::Value(LogicalType::BIGINT));
  if (type == LogicalType::DATE)
    return build.call("-", value.Copy(), constant(duckdb::Value::DATE(duckdb::date_t(0))));
  return type.IsNumeric() ? build.cast(value.Copy(), LogicalType::BIGINT)
                          : build.call("epoch_us", value.Copy());
}

/// The same with `BIGINT` for narrower integers, which the far ends of a search would overflow.
Expr widened(const Builder& build, const Expression& value) {
  const LogicalType& type = value.GetReturnType();
  if (!type.IsIntegral() || duckdb::GetTypeIdSize(type.InternalType()) >= sizeof(std::int64_t))
    return value.Copy();
  const auto operand = [&](std::size_t number) { return widened(build, operand_of(value, number)); };
  if (moves(value) && duckdb::BoundCastExpression::IsCast(value))
    return build.cast(operand(0), LogicalType::BIGINT);
  for (const char* sign : {"+", "-", "*", "//"}) {
    if (moves(value) && has_operands(value, sign, 2)) return build.call(sign, operand(0), operand(1));
  }
  return build.cast(value.Copy(), LogicalType::BIGINT);
}

/// The two values that it chooses from, and when it takes the first.
std::optional<TestCases> as_choice(const Builder& build, const Expression& value) {
  std::vector<const Expression*> parts;
  duckdb::ExpressionIterator::EnumerateChildren(value,
                                                [&](const Expression& part) { parts.push_back(&part); });
  if (value.GetExpressionType() == ExpressionType::CASE_EXPR) {
    Expr rest = parts.back()->Copy();
    for (std::size_t i = parts.size() - 1; i > 2; i -= 2)
      rest = choose(parts[i - 2]->Copy(), parts[i - 1]->Copy(), std::move(rest));
    return TestCases{parts[0]->Copy(), parts[1]->Copy(), std::move(rest)};
  }
  if (value.GetExpressionType() == ExpressionType::OPERATOR_COALESCE && parts.size() > 1) {
    Expr rest = value.Copy();
    auto& others = rest->Cast<duckdb::BoundOperatorExpression>().GetChildrenMutable();
    others.erase(others.begin());
    if (has_clock_call(*parts[0]) && !Course(build).follows(*over_crossing_time(build, *parts[0])))
      return std::nullopt;
    const Expr any_time = constant(duckdb::Value("2000-01-01").DefaultCastAs(LogicalType::TIMESTAMP_TZ));
    return TestCases{is_not_null(at_time(build, *parts[0], *any_time)), parts[0]->Copy(),
                     others.size() == 1 ? parts[1]->Copy() : std::move(rest)};
  }
  if (has_operands(value, "abs", 1)) {
    Expr zero = constant(duckdb::Value::Numeric(value.GetReturnType(), 0));
    return TestCases{compare(ExpressionType::COMPARE_GREATERTHANOREQUALTO, parts[0]->Copy(), std::move(zero)),
                     parts[0]->Copy(), build.cast(build.call("-", parts[0]->Copy()), value.GetReturnType())};
  }
  const bool is_least = has_operands(value, "least", 2);
  if ((!is_least && !has_operands(value, "greatest", 2)) || !equal_means_identical(value.GetReturnType()))
    return std::nullopt;
  if (has_clock_call(*parts[1])) std::swap(parts[0], parts[1]);
  if (has_clock_call(*parts[1])) return std::nullopt;
  Expr wins = compare(is_least ? ExpressionType::COMPARE_LESSTHAN : ExpressionType::COMPARE_GREATERTHAN,
                      parts[0]->Copy(), parts[1]->Copy());
  return TestCases{either(is_null(parts[1]->Copy()), std::move(wins)), parts[0]->Copy(), parts[1]->Copy()};
}

}  // namespace

bool crosses_once(const Builder& build, const Expression& test) {
  return Course(build).follows_test(*over_crossing_time(build, test));
}

Crossing make_crossing(Builder& build, const Expression& test, std::optional<ColumnId> guard) {
  Crossing crossing{.test = over_crossing_time(build, test), .hands = hands_of(build, test)};
  Course course(build);
  course.follows_test(*crossing.test);
  crossing.slack = unless_it_fails(std::move(course.slack));
  const Comparison sides = as_comparison(*crossing.test).value();
  Expr left = widened(build, *sides.left);
  Expr right = widened(build, *sides.right);
  crossing.distance = unless_it_fails(
      build.cast(build.call("-", in_steps(build, *left), in_steps(build, *right)), LogicalType::BIGINT));
  Expr searched = compare(sides.type, std::move(left), std::move(right));
  if (guard) {
    for (Expr* each : {&crossing.test, &searched})
      *each = choose(build.ref(*guard), std::move(*each), constant(duckdb::Value(LogicalType::BOOLEAN)));
  }
  auto outcome = duckdb::make_uniq<duckdb::BoundOperatorExpression>(ExpressionType::OPERATOR_COALESCE,
                                                                    LogicalType::BIGINT);
  outcome->GetChildrenMutable().push_back(build.cast(std::move(searched), LogicalType::BIGINT));
  outcome->GetChildrenMutable().push_back(bigint(2));
  crossing.outcome = std::move(outcome);
  if (course.is_erratic) {
    crossing.outcome = choose(std::move(course.is_erratic), constant(duckdb::Value(LogicalType::BIGINT)),
                              std::move(crossing.outcome));
  }
  crossing.outcome = unless_it_fails(std::move(crossing.outcome));
  crossing.result = build.add_column(LogicalType::BOOLEAN);
  crossing.place = {build.add_column(LogicalType::BIGINT), build.add_column(LogicalType::BIGINT)};
  return crossing;
}

Nearest make_nearest(Builder& build, const Expression& test, std::optional<ColumnId> guard) {
  const Comparison sides = as_comparison(test).value();
  const LogicalType& type = sides.right->GetReturnType();
  Expr bound = over_crossing_time(build, *sides.right);
  if (guard) bound = choose(build.ref(*guard), std::move(bound), constant(duckdb::Value(type)));
  return {.crossing = make_crossing(build, test, guard),
          .value = as_column(*sides.left).value(),
          .bound = std::move(bound),
          .is_above = sides.left_is_greater(),
          .strict = sides.is_strict(),
          .result = build.add_column(type)};
}

std::optional<TestCases> as_cases(const Builder& build, const Expression& test) {
  Expr copy = test.Copy();
  std::optional<TestCases> choice;
  Expr* place = nullptr;
  const std::function<void(Expr&)> search = [&](Expr& part) {
    if (choice || !has_clock_call(*part) || is_clock_value(*part)) return;
    choice = as_choice(build, *part);
    place = &part;
    if (!choice && part->GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION)
      duckdb::ExpressionIterator::EnumerateChildren(*part, search);
  };
  duckdb::ExpressionIterator::EnumerateChildren(*copy, search);
  if (!choice) return std::nullopt;
  const LogicalType type = (*place)->GetReturnType();
  for (Expr* branch : {&choice->then, &choice->otherwise}) {
    *place = build.cast(std::move(*branch), type);
    *branch = copy->Copy();
  }
  return choice;
}

}  // namespace deltaic::plan
