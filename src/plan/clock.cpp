#include "plan/clock.hpp"

#include <cmath>

#include <duckdb/common/enums/date_part_specifier.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "plan/volatility.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::plan {
namespace {

using duckdb::BoundFunctionExpression;
using duckdb::Expression;
using duckdb::LogicalType;

/// The one operand of a function that is no constant. Null if there are more, or if a constant is NULL or
/// zero.
const Expression* moving_operand(const Expression& call) {
  if (call.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return nullptr;
  const Expression* found = nullptr;
  for (const Expr& operand : call.Cast<BoundFunctionExpression>().GetChildren()) {
    const duckdb::Value* value = known_value(*operand);
    if (value != nullptr && (!value->type().IsNumeric() || value->GetValue<double>() != 0)) continue;
    if (std::exchange(found, operand.get()) != nullptr) return nullptr;
  }
  return found;
}

bool is_call_with_state(const Expression& part) {
  return sql::function_called_by(part) || part.GetExpressionClass() == duckdb::ExpressionClass::BOUND_WINDOW;
}

bool is_on_a_line(const LogicalType& type) {
  return store::is_time_type(type) || type.IsNumeric() || type == LogicalType::INTERVAL;
}

bool is_monotone(const Expression& value) {
  if (!is_on_a_line(value.GetReturnType())) return false;
  if (is_clock_call(value)) return true;
  const Expression* operand = moving_operand(value);
  if (operand == nullptr || !is_monotone(*operand)) return false;
  if (duckdb::BoundCastExpression::IsCast(value))
    return !duckdb::BoundCastExpression::IsTryCast(value.Cast<BoundFunctionExpression>());
  return is_named(value, {"+",         "-",        "*",          "/",         "//",           "date_add",
                          "date_diff", "datediff", "date_trunc", "datetrunc", "time_bucket",  "timezone",
                          "epoch",     "epoch_ms", "epoch_us",   "epoch_ns",  "to_timestamp", "year",
                          "last_day",  "floor",    "ceil",       "round"});
}

/// Whether it is a part of a monotone time, such as its hour, which takes several values in turn.
bool counts_round(const Expression& value) {
  const Expression* operand = moving_operand(value);
  return operand != nullptr && is_monotone(*operand) &&
         is_named(value, {"date_part", "datepart", "strftime", "quarter", "month", "monthname", "week",
                          "weekofyear", "yearweek", "day", "dayofmonth", "dayofyear", "dayofweek", "weekday",
                          "isodow", "dayname", "hour", "minute", "second"});
}

bool is_hand(const Expression& value) { return is_monotone(value) || counts_round(value); }

/// A copy that takes the time from column zero.
Expr over_time(const Builder& build, const Expression& value) {
  return at_time(build, value, *reference(0, LogicalType::TIMESTAMP_TZ, "now()"));
}

void add_hands(const Builder& build, const Expression& value, std::vector<Expr>& hands) {
  if (is_clock_call(value) || is_hand(value)) return hands.push_back(over_time(build, value));
  duckdb::ExpressionIterator::EnumerateChildren(
      value, [&](const Expression& part) { add_hands(build, part, hands); });
}

bool is_in_utc(const Builder& build) { return is_utc(setting_of(build, "TimeZone")); }

/// `to - from` against `limit`, where moving an operand to the other side gives the same.
struct Difference {
  Expr from;
  Expr to;
  duckdb::Value limit;
};

std::optional<Difference> difference_of_numbers(const Builder& build, Expr from, Expr to,
                                                const duckdb::Value& limit) {
  const LogicalType type = from->GetReturnType();
  if (type.IsIntegral() && duckdb::GetTypeIdSize(type.InternalType()) <= sizeof(std::int64_t)) {
    return Difference{build.cast(std::move(from), LogicalType::HUGEINT),
                      build.cast(std::move(to), LogicalType::HUGEINT),
                      limit.DefaultCastAs(LogicalType::HUGEINT)};
  }
  // Times near each other, and whole seconds, subtract exactly.
  constexpr double kMostSeconds = 1 << 28;
  const auto is_seconds = [](const Expression& value) {
    return has_operands(value, "epoch", 1) ||
           (duckdb::BoundCastExpression::IsCast(value) && operand_of(value, 0).GetReturnType().IsIntegral());
  };
  if (type != LogicalType::DOUBLE || !is_seconds(*from) || !is_seconds(*to)) return std::nullopt;
  const auto seconds = limit.GetValue<double>();
  if (seconds != std::floor(seconds) || std::abs(seconds) > kMostSeconds) return std::nullopt;
  return Difference{std::move(from), std::move(to), limit};
}

/// `date_diff` counts the starts of a unit that lie between two times, so each can be counted from a third.
/// That is not so for weeks, nor for units whose start a zone's clocks may skip.
std::optional<Difference> difference_in_units(const Builder& build, const Expression& call,
                                              const duckdb::Value& limit) {
  using enum duckdb::DatePartSpecifier;
  const duckdb::Value* unit = known_value(operand_of(call, 0));
  const LogicalType type = operand_of(call, 1).GetReturnType();
  duckdb::DatePartSpecifier part{};
  if (unit == nullptr || !store::is_time_type(type) ||
      !duckdb::TryGetDatePartSpecifier(unit->ToString(), part))
    return std::nullopt;
  const bool is_short = part == MINUTE || part == SECOND || part == MILLISECONDS;
  const bool is_long = part == HOUR || part == DAY || part == MONTH || part == QUARTER || part == YEAR;
  if (!is_short && (!is_long || (type == LogicalType::TIMESTAMP_TZ && !is_in_utc(build))))
    return std::nullopt;
  const auto count_to = [&](std::size_t operand) {
    const duckdb::Value origin = duckdb::Value("2000-01-01").DefaultCastAs(type);
    return build.call("date_diff", constant(*unit), constant(origin), operand_of(call, operand).Copy());
  };
  return difference_of_numbers(build, count_to(1), count_to(2), limit);
}

/// Outside UTC a difference counts days by the calendar and a comparison as 24 hours, so those agree only on
/// spans below the shortest day.
std::optional<Difference> difference_of_times(const Builder& build, const Expression& call,
                                              store::Time span) {
  constexpr store::Time kLongestInAnyZone = 20 * duckdb::Interval::MICROS_PER_HOUR;
  const LogicalType type = operand_of(call, 0).GetReturnType();
  const bool agrees =
      type == LogicalType::TIMESTAMP ||
      (type == LogicalType::TIMESTAMP_TZ && (is_in_utc(build) || std::abs(span) <= kLongestInAnyZone));
  if (!agrees || type != operand_of(call, 1).GetReturnType()) return std::nullopt;
  return Difference{operand_of(call, 1).Copy(), operand_of(call, 0).Copy(),
                    duckdb::Value::INTERVAL(0, 0, span)};
}

std::optional<Difference> as_difference(const Builder& build, const Expression& value,
                                        const duckdb::Value& limit) {
  constexpr double kMostDays = 400'000;
  constexpr double kMostSeconds = 1 << 30;
  if (has_operands(value, "normalized_interval", 1)) return as_difference(build, operand_of(value, 0), limit);
  if (has_operands(value, "date_diff", 3) || has_operands(value, "datediff", 3))
    return difference_in_units(build, value, limit);
  if (has_operands(value, "epoch", 1) && has_operands(operand_of(value, 0), "-", 2)) {
    const auto seconds = limit.GetValue<double>();
    if (seconds != std::floor(seconds) || std::abs(seconds) > kMostSeconds) return std::nullopt;
    return difference_of_times(build, operand_of(value, 0),
                               static_cast<store::Time>(seconds) * duckdb::Interval::MICROS_PER_SEC);
  }
  if (!has_operands(value, "-", 2)) return std::nullopt;
  if (limit.type() == LogicalType::INTERVAL)
    return difference_of_times(build, value,
                               duckdb::Interval::GetMicro(limit.GetValue<duckdb::interval_t>()));
  Expr from = operand_of(value, 1).Copy();
  Expr to = operand_of(value, 0).Copy();
  if (from->GetReturnType() != to->GetReturnType()) return std::nullopt;
  if (from->GetReturnType() != LogicalType::DATE)
    return difference_of_numbers(build, std::move(from), std::move(to), limit);
  if (!limit.type().IsIntegral() || std::abs(limit.GetValue<double>()) >= kMostDays) return std::nullopt;
  return Difference{std::move(from), std::move(to), limit.DefaultCastAs(LogicalType::INTEGER)};
}

/// Turns `now() - ts < span` into `ts > now() - span`, where the two are sure to agree.
std::optional<ClockTest> separate_difference(const Builder& build, const Comparison& test) {
  const duckdb::Value* limit = known_value(*test.right);
  if (limit == nullptr || !has_clock_call(*test.left)) return std::nullopt;
  std::optional<Difference> difference = as_difference(build, *test.left, *limit);
  if (!difference) return std::nullopt;
  const auto shifted = [&](const char* sign, Expr clock) {
    const bool is_zero = difference->limit.type().IsNumeric() && difference->limit.GetValue<double>() == 0;
    return is_zero ? std::move(clock) : build.call(sign, std::move(clock), constant(difference->limit));
  };
  Expr& from = difference->from;
  Expr& to = difference->to;
  if (is_clock_value(*to) && !has_clock_call(*from))
    return ClockTest{test.flipped().type, std::move(from), shifted("-", std::move(to))};
  if (is_clock_value(*from) && !has_clock_call(*to))
    return ClockTest{test.type, std::move(to), shifted("+", std::move(from))};
  return std::nullopt;
}

/// Whether it is NULL where all columns are, as in a row that an outer join has padded.
bool is_null_with_its_row(const Expression& value) {
  if (as_column(value)) return true;
  if (value.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION || !value.PropagatesNullValues())
    return false;
  return std::ranges::any_of(value.Cast<duckdb::BoundFunctionExpression>().GetChildren(),
                             [](const Expr& part) { return is_null_with_its_row(*part); });
}

/// Follows the columns that are computed from the clock up a plan, as far as each row still has them.
class ClockColumns {
 public:
  using Values = std::map<ColumnId, std::shared_ptr<const Expression>>;

  explicit ClockColumns(Builder& build) : build_(build) {}

  Values visit(Node& node) {
    Values values;
    auto* join = node.as<Join>();
    for (NodePtr& input : node.inputs) values.merge(visit(*input));
    if (auto* shared = node.as<Shared>()) {
      const auto [known, is_new] = shared_.try_emplace(shared->plan.get());
      if (is_new) known->second = visit(*shared->plan->root);
      for (std::size_t i = 0; i < node.columns.size(); ++i) {
        const auto value = known->second.find(shared->sources[i]);
        if (value == known->second.end()) continue;
        Expr own = as_read_by(node, *value->second);
        values[node.columns[i]] = std::move(own);
      }
    } else if (auto* filter = node.as<Filter>()) {
      for (Expr& condition : filter->conditions) fill_comparisons(condition, values);
    } else if (auto* extend = node.as<Extend>(); extend != nullptr && extend->variants.size() == 1) {
      for (std::size_t i = 0; i < extend->targets.size(); ++i) {
        fill_comparisons(extend->variants[0][i], values);
        Expr value = extend->variants[0][i]->Copy();
        fill(value, values);
        if (has_clock_call(*value) && !any_part(*value, is_call_with_state))
          values[extend->targets[i]] = std::move(value);
      }
    } else if (join != nullptr) {
      for (Expr& condition : join->conditions) fill_comparisons(condition, values);
      std::erase_if(values, [&](const auto& value) {
        if (join->kind == JoinKind::kInner) return false;
        if (join->kind != JoinKind::kFull && contains(node.inputs[0]->columns, value.first)) return false;
        return gives_left_only(join->kind) || !is_null_with_its_row(*value.second);
      });
    } else {
      values.clear();
    }
    for (const auto& [column, value] : values)
      node.columns = united(std::move(node.columns), columns_in(*value));
    return values;
  }

 private:
  /// A subplan's expression over a reader's columns, which gains those that it lacks.
  Expr as_read_by(Node& reader, const Expression& value) const {
    Columns& sources = reader.as<Shared>()->sources;
    Values own;
    for (const ColumnId column : columns_in(value)) {
      if (!contains(sources, column)) {
        sources.push_back(column);
        reader.columns.push_back(build_.copy_column(column));
      }
      own[column] = build_.ref(reader.columns[position_of(sources, column)]);
    }
    Expr copy = value.Copy();
    fill(copy, own);
    return copy;
  }

  static void fill(Expr& expression, const Values& values) {
    duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
        expression, [&](const Expression& column, Expr& owner) {
          const auto value = values.find(as_column(column).value());
          if (value != values.end()) owner = value->second->Copy();
        });
  }

  static void fill_comparisons(Expr& expression, const Values& values) {
    if (values.empty()) return;
    const bool compares = as_comparison(*expression) ||
                          expression->GetExpressionType() == duckdb::ExpressionType::COMPARE_BETWEEN;
    duckdb::ExpressionIterator::EnumerateChildren(*expression, [&](Expr& part) {
      fill_comparisons(part, values);
      if (compares) fill(part, values);
    });
  }

  Builder& build_;
  std::map<const SharedPlan*, Values> shared_;
};

}  // namespace

bool is_named(const Expression& call, std::initializer_list<const char*> names) {
  return call.GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION &&
         std::ranges::any_of(names, [&](const char* name) {
           return call.Cast<BoundFunctionExpression>().Function().GetName() == name;
         });
}

const duckdb::Value* known_value(const Expression& expression) {
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT) return nullptr;
  const duckdb::Value& value = expression.Cast<duckdb::BoundConstantExpression>().GetValue();
  return value.IsNull() ? nullptr : &value;
}

const Expression& operand_of(const Expression& call, std::size_t number) {
  return *call.Cast<BoundFunctionExpression>().GetChildren()[number];
}

bool has_operands(const Expression& call, const char* name, std::size_t count) {
  return is_named(call, {name}) && call.Cast<BoundFunctionExpression>().GetChildren().size() == count;
}

std::string setting_of(const Builder& build, const char* name) {
  duckdb::Value value;
  return build.context().TryGetCurrentSetting(name, value) ? value.ToString() : "";
}

bool is_utc(const std::string& zone) { return zone == "UTC" || zone == "Etc/UTC"; }

Expr at_time(const Builder& build, const Expression& value, const Expression& time) {
  Expr copy = value.Copy();
  const std::function<void(Expr&)> replace = [&](Expr& part) {
    if (!is_clock_call(*part)) return duckdb::ExpressionIterator::EnumerateChildren(*part, replace);
    const LogicalType type = part->GetReturnType();
    part = time.Copy();
    if (type == LogicalType::TIME) part = build.cast(std::move(part), LogicalType::TIMESTAMP);
    part = build.cast(std::move(part), type);
  };
  replace(copy);
  return copy;
}

std::vector<Expr> hands_of(const Builder& build, const Expression& value) {
  std::vector<Expr> hands;
  add_hands(build, value, hands);
  return hands;
}

bool has_clock_call(const Expression& expression) { return any_part(expression, is_clock_call); }

bool is_clock_value(const Expression& expression) {
  return has_clock_call(expression) && !any_part(expression, [](const Expression& part) {
           return as_column(part) || is_call_with_state(part);
         });
}

NodePtr make_clock(Builder& build, const Expression& value) {
  Clock clock{over_time(build, value), hands_of(build, value), is_monotone(value)};
  const ColumnId column = build.add_column(value.GetReturnType(), value.ToString());
  return std::make_unique<Node>(Node{std::move(clock), {}, {column}});
}

bool is_never_null(const Expression& value) {
  return is_hand(value) || is_named(value, {"row", "struct_pack", "list_value"});
}

std::optional<ClockTest> as_clock_test(const Builder& build, const Expression& condition) {
  const auto found = as_comparison(condition);
  if (!found ||
      (!found->is_inequality() && found->type != duckdb::ExpressionType::COMPARE_EQUAL &&
       found->type != duckdb::ExpressionType::COMPARE_NOTEQUAL) ||
      is_clock_value(condition))
    return std::nullopt;
  for (const Comparison& test : {*found, found->flipped()}) {
    if (is_clock_value(*test.right) && !has_clock_call(*test.left))
      return ClockTest{test.type, test.left->Copy(), test.right->Copy()};
    if (auto separated = separate_difference(build, test)) return separated;
  }
  return std::nullopt;
}

void inline_clock_columns(Builder& build) { ClockColumns(build).visit(*build.plan().root); }

}  // namespace deltaic::plan
