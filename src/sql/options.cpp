#include "sql/options.hpp"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression_binder/constant_binder.hpp>

#include "deltaic/error.hpp"

namespace deltaic::sql {
namespace {

using duckdb::LogicalType;

/// Reads one option's value, and words its errors.
class OptionReader {
 public:
  OptionReader(const store::Name& object, const Option& option) : object_(object), option_(option) {}

  bool flag(bool by_default) const {
    return is_reset() ? by_default : cast(LogicalType::BOOLEAN, "true or false").GetValue<bool>();
  }

  std::optional<double> share() const {
    if (is_reset()) return std::nullopt;
    const char* expected = "a number from 0 to 1";
    const auto value = cast(LogicalType::DOUBLE, expected).GetValue<double>();
    if (std::isnan(value) || value < 0 || value > 1) refuse(expected);
    return value;
  }

  std::optional<std::uint64_t> count() const {
    if (is_reset()) return std::nullopt;
    const char* expected = "a whole number of at least 1";
    const auto value = cast(LogicalType::BIGINT, expected).GetValue<std::int64_t>();
    if (value < 1 || static_cast<double>(value) != cast(LogicalType::DOUBLE, expected).GetValue<double>())
      refuse(expected);
    return value;
  }

  std::optional<std::uint64_t> microseconds() const {
    if (is_reset()) return std::nullopt;
    const char* expected = "a positive interval, such as '30 days'";
    if (option_.value.type().IsNumeric()) refuse(expected);
    const auto value =
        duckdb::Interval::GetMicro(cast(LogicalType::INTERVAL, expected).GetValue<duckdb::interval_t>());
    if (value <= 0) refuse(expected);
    return value;
  }

  /// A span of event time. Months are refused, since they have no one length.
  store::Time span(bool may_be_zero) const {
    if (is_reset()) return 0;
    const char* expected = "an interval of days or less, such as '10 seconds'";
    if (option_.value.type().IsNumeric()) refuse(expected);
    const auto interval = cast(LogicalType::INTERVAL, expected).GetValue<duckdb::interval_t>();
    const store::Time value = duckdb::Interval::GetMicro(interval);
    if (interval.months != 0 || value < (may_be_zero ? 0 : 1)) refuse(expected);
    return value;
  }

  /// A span, or `'none'`.
  store::Time limit(store::Time by_default) const {
    if (is_reset()) return by_default;
    return duckdb::StringUtil::CIEquals(text(), "none") ? store::kEndOfTime : span(true);
  }

  /// The span in `'every 10 seconds'`. Zero for a value that starts with another word.
  store::Time period() const {
    constexpr std::string_view kEvery = "every ";
    if (!duckdb::StringUtil::Lower(text()).starts_with(kEvery)) return 0;
    return OptionReader(object_, {option_.name, duckdb::Value(text().substr(kEvery.size()))}).span(false);
  }

  std::string text() const { return is_reset() ? "" : option_.value.ToString(); }

  /// A list, such as of the columns of a key, is its items with commas between them.
  std::string setting() const {
    const duckdb::Value& value = option_.value;
    if (!value.type().IsNested()) return value.ToString();
    std::string text;
    const bool is_list = value.type().id() == duckdb::LogicalTypeId::LIST;
    if (!is_list && value.type().InternalType() != duckdb::PhysicalType::STRUCT) refuse("text or a list");
    for (const duckdb::Value& item :
         is_list ? duckdb::ListValue::GetChildren(value) : duckdb::StructValue::GetChildren(value))
      text += (text.empty() ? "" : ",") + item.ToString();
    return text;
  }

  /// Whether the value is `other`, and not `usual`.
  bool is_word(const std::string& usual, const std::string& other, const char* further = "") const {
    const std::string word = is_reset() ? usual : duckdb::StringUtil::Lower(option_.value.ToString());
    if (word != usual && word != other) refuse(("'" + usual + "'" + further + " or '" + other + "'").c_str());
    return word == other;
  }

 private:
  bool is_reset() const { return option_.value.IsNull(); }

  duckdb::Value cast(const LogicalType& type, const char* expected) const {
    try {
      return option_.value.DefaultCastAs(type);
    } catch (const duckdb::Exception&) {
      refuse(expected);
    }
  }

  [[noreturn]] void refuse(const char* expected) const {
    throw QueryError(object_.to_string() + ": " + option_.name + " must be " + expected + ", not " +
                     option_.value.ToString());
  }

  const store::Name& object_;
  const Option& option_;
};

/// False if the kind has no such option.
bool set_own_option(store::Kind& kind, const std::string& name, const OptionReader& value) {
  store::History* history = kind.own_history();
  store::Refreshing* refreshing = kind.own_refreshing();
  store::Timing* timing = kind.own_timing();
  auto* source = kind.as<store::Source>();
  auto* continuous = kind.as<store::ContinuousTable>();
  const bool is_table = kind.category() == store::Category::kTable;
  if (history != nullptr && name == "retain_n") {
    history->versions = value.count();
  } else if (history != nullptr && name == "retain_t") {
    history->microseconds = value.microseconds();
  } else if (is_table && name == "append_only") {
    (source != nullptr ? source->append_only : kind.as<store::Table>()->append_only) = value.flag(false);
  } else if (is_table && name == "event_time") {
    timing->event_time = value.text();
  } else if (is_table && name == "lateness") {
    timing->lateness = value.span(true);
  } else if (is_table && name == "watermark") {
    timing->follows_clock = value.is_word("rows", "clock");
  } else if (is_table && name == "max_ahead") {
    timing->max_ahead = value.limit(store::Timing().max_ahead);
  } else if (timing != nullptr && name == "expire_after") {
    timing->expire_after = value.span(false);
  } else if (refreshing != nullptr && name == "p") {
    refreshing->p = value.share();
  } else if (refreshing != nullptr && name == "ivm") {
    refreshing->ivm = value.flag(true);
  } else if (refreshing != nullptr && name == "refresh") {
    refreshing->every = value.period();
    refreshing->on_commit =
        refreshing->every == 0 && value.is_word("manual", "on_commit", ", 'every INTERVAL'");
  } else if (refreshing != nullptr && name == "range") {
    refreshing->range = value.span(false);
  } else if (kind.is_test() && name == "severity") {
    kind.as<store::View>()->severity =
        value.is_word("error", "warn") ? store::Severity::kWarn : store::Severity::kError;
  } else if (continuous != nullptr && name == "on_error") {
    continuous->skips_failing_rows = value.is_word("fail", "skip");
  } else if (source != nullptr && name == "keep_rows") {
    source->keeps_rows = value.flag(true);
  } else {
    return false;
  }
  return true;
}

}  // namespace

duckdb::Value evaluate_constant(duckdb::ClientContext& context, const duckdb::ParsedExpression& expression) {
  const auto binder = duckdb::Binder::CreateBinder(context);
  auto copy = expression.Copy();
  const auto bound = duckdb::ConstantBinder(*binder, context, "A constant").Bind(copy);
  return duckdb::ExpressionExecutor::EvaluateScalar(context, *bound, true);
}

Option evaluate_option(duckdb::ClientContext& context, const std::string& name,
                       const duckdb::ParsedExpression* value) {
  Option option{duckdb::StringUtil::Lower(name), duckdb::Value::BOOLEAN(true)};
  if (value == nullptr) return option;
  if (value->GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF) {
    option.value =
        duckdb::Value(value->Cast<duckdb::ColumnRefExpression>().GetColumnName().GetIdentifierName());
  } else {
    option.value = evaluate_constant(context, *value);
  }
  return option;
}

std::string option_as_text(const store::Name& object, const Option& option) {
  return OptionReader(object, option).setting();
}

void set_option(store::Kind& kind, const store::Name& object, const Option& option) {
  const OptionReader value(object, option);
  if (set_own_option(kind, option.name, value)) return;
  if (store::Connector* connector = kind.connector()) {
    connector->settings.erase(option.name);
    if (!option.value.IsNull()) connector->settings[option.name] = value.setting();
    return;
  }
  if (option.name == "shard_key" && kind.is<store::Table>())
    throw QueryError(object.to_string() +
                     ": its shard_key cannot be altered; use CREATE OR REPLACE TABLE ... AS");
  const char* options =
      kind.is<store::Table>()
          ? "append_only, event_time, lateness, max_ahead, watermark, expire_after, shard_key"
      : kind.is<store::ContinuousTable>() ? "on_error, expire_after"
      : kind.is_test()                    ? "severity, p, ivm, refresh, range"
                                          : "p, ivm, refresh, range";
  throw QueryError(object.to_string() + ": a " + kind.name() + " has no option " + option.name + "; it has " +
                   options + ", retain_n and retain_t");
}

}  // namespace deltaic::sql
