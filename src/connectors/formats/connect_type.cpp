// The names and encodings are those of the "Data type mappings" in the manuals of Debezium's connectors.
#include "connectors/formats/connect_type.hpp"

#include <charconv>

#include "connectors/formats/connect_values.hpp"
#include "connectors/formats/spelling.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

template <class T>
std::optional<T> integer_in(const JsonValue& value) {
  T number = 0;
  const char* end = value.text.data() + value.text.size();
  const auto parsed = std::from_chars(value.text.data(), end, number);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

const ConnectType& no_connect_type() {
  static const auto& type = *new ConnectType;
  return type;
}

/// A `VariableScaleDecimal`, which needs no schema to be read.
bool is_scaled_decimal(const JsonValue& value) {
  return value.parts.size() == 2 && value["scale"].is_number() && integer_in<int>(value["scale"]) &&
         value["value"].is_string() && is_base64(value["value"].text);
}

LogicalType decimal_type(std::optional<int> precision, int scale) {
  constexpr int kMost = kDecimalDigits;
  if (scale > kMost) return LogicalType::VARCHAR;
  const int width =
      std::max(std::min(precision.value_or(kMost), kMost) - std::clamp(scale, -kMost, 0), scale);
  return LogicalType::DECIMAL(std::clamp(width, 1, kMost), std::max(scale, 0));
}

LogicalTypeId plain_connect_type(const std::string& type) {
  constexpr std::array<std::pair<std::string_view, LogicalTypeId>, 10> kTypes{{
      {"boolean", LogicalTypeId::BOOLEAN},
      {"int8", LogicalTypeId::TINYINT},
      {"int16", LogicalTypeId::SMALLINT},
      {"int32", LogicalTypeId::INTEGER},
      {"int64", LogicalTypeId::BIGINT},
      {"float", LogicalTypeId::FLOAT},
      {"float32", LogicalTypeId::FLOAT},
      {"double", LogicalTypeId::DOUBLE},
      {"float64", LogicalTypeId::DOUBLE},
      {"bytes", LogicalTypeId::BLOB},
  }};
  const auto found = std::ranges::find(kTypes, type, [](const auto& entry) { return entry.first; });
  return found == kTypes.end() ? LogicalTypeId::SQLNULL : found->second;
}

/// Of an element of an array of numbers: its digits, without a point or zeros at the end, since the scale may
/// be unknown.
std::string significant_digits(const JsonValue& element) {
  const JsonValue& value = is_scaled_decimal(element) ? element["value"] : element;
  std::string digits = value.is_string() && is_base64(value.text) && value.text.size() < 100
                           ? decimal_from_base64(value.text, 0)
                           : value.text;
  std::erase(digits, '.');
  return digits.erase(digits.find_last_not_of('0') + 1);
}

}  // namespace

ConnectType::ConnectType(const JsonValue& schema) : name_(schema["field"].text) {
  const std::string& type = schema["type"].text;
  const JsonValue& parameters = schema["parameters"];
  if (take_name(schema["name"].text, parameters)) return;
  sql_type_ = plain_connect_type(type);
  if (type == "string") {
    meaning_ = Meaning::kText;
    // This is there with `column.propagate.source.type`. Without it, only the values can show a decimal.
    const std::string& original = parameters["__debezium.source.column.type"].text;
    if (!original.empty() || !schema["name"].is_null()) sql_type_ = LogicalType::VARCHAR;
    if (original.starts_with("NUMERIC") || original.starts_with("DECIMAL") || original == "MONEY")
      sql_type_ = decimal_type({}, integer_in<int>(parameters["__debezium.source.column.scale"]).value_or(0));
  } else if (type == "map") {
    sql_type_ = LogicalType::JSON();
  } else if (type == "array") {
    sql_type_ = LogicalType::LIST(parts_.emplace_back(schema["items"]).sql_type_);
  } else if (type == "struct") {
    duckdb::child_list_t<LogicalType> fields;
    duckdb::identifier_set_t names;
    for (const JsonValue& field : schema["fields"].parts) {
      const ConnectType& part = parts_.emplace_back(field);
      if (!part.name_.empty() && names.emplace(part.name_).second)
        fields.emplace_back(part.name_, part.sql_type_);
    }
    if (!fields.empty()) sql_type_ = LogicalType::STRUCT(std::move(fields));
  }
}

bool ConnectType::take_name(const std::string& name, const JsonValue& parameters) {
  struct Named {
    std::string_view name;
    LogicalTypeId type;
    Meaning meaning;
    int measure = 0;
  };
  constexpr int kMillisecond = 1'000'000;
  static constexpr std::array<Named, 19> kNames{{
      {"Date", LogicalTypeId::DATE, Meaning::kDate},
      {"Time", LogicalTypeId::TIME, Meaning::kTime, kMillisecond},
      {"MicroTime", LogicalTypeId::TIME, Meaning::kTime, 1000},
      {"NanoTime", LogicalTypeId::TIME_NS, Meaning::kTime, 1},
      {"Timestamp", LogicalTypeId::TIMESTAMP, Meaning::kTimestamp, kMillisecond},
      {"MicroTimestamp", LogicalTypeId::TIMESTAMP, Meaning::kTimestamp, 1000},
      {"NanoTimestamp", LogicalTypeId::TIMESTAMP_NS, Meaning::kTimestamp, 1},
      {"MicroDuration", LogicalTypeId::INTERVAL, Meaning::kDuration, 1000},
      {"NanoDuration", LogicalTypeId::INTERVAL, Meaning::kDuration, 1},
      {"ZonedTimestamp", LogicalTypeId::TIMESTAMP_TZ, Meaning::kAsWritten},
      {"ZonedTime", LogicalTypeId::TIME_TZ, Meaning::kZonedTime},
      {"IsoDate", LogicalTypeId::DATE, Meaning::kDate},
      {"IsoTime", LogicalTypeId::TIME, Meaning::kTime},
      {"IsoTimestamp", LogicalTypeId::TIMESTAMP, Meaning::kTimestamp},
      {"Uuid", LogicalTypeId::UUID, Meaning::kText},
      {"Json", LogicalTypeId::VARCHAR, Meaning::kJson},
      {"Bits", LogicalTypeId::BIT, Meaning::kBits},
      {"Decimal", LogicalTypeId::DECIMAL, Meaning::kDecimal},
      {"VariableScaleDecimal", LogicalTypeId::DECIMAL, Meaning::kDecimal},
  }};
  if (!name.starts_with("io.debezium.") && !name.starts_with("org.apache.kafka.connect.data.")) return false;
  const auto named = std::ranges::find(kNames, name.substr(name.rfind('.') + 1), &Named::name);
  if (named == kNames.end()) return false;
  meaning_ = named->meaning;
  measure_ = named->measure;
  if (meaning_ == Meaning::kDecimal) {
    measure_ = integer_in<int>(parameters["scale"]).value_or(0);
    sql_type_ = decimal_type(integer_in<int>(parameters["connect.decimal.precision"]), measure_);
    return true;
  }
  // The length of bits that vary is given as the greatest integer.
  if (meaning_ == Meaning::kBits) measure_ = integer_in<std::uint16_t>(parameters["length"]).value_or(0);
  sql_type_ = meaning_ == Meaning::kJson ? LogicalType::JSON() : named->type;
  return true;
}

const ConnectType& ConnectType::field(std::string_view name) const {
  const auto found = std::ranges::find(parts_, name, &ConnectType::name_);
  return found == parts_.end() ? no_connect_type() : *found;
}

void ConnectType::show(const JsonValue& value, ValueTarget& target) const {
  if (value.is_null()) return target.null();
  if (value.form == JsonValue::Form::kScalar) return show_scalar(value, target);
  if (is_scaled_decimal(value) && sql_type_.id() != LogicalTypeId::STRUCT &&
      target.holds() != ValueTarget::Holds::kFields) {
    const std::string digits = decimal_from_base64(value["value"].text, *integer_in<int>(value["scale"]));
    return target.scalar({Scalar::Kind::kNumber, digits});
  }
  if (target.takes_json_text()) {
    std::string text;
    value.append_text(text);
    return target.scalar({Scalar::Kind::kString, text});
  }
  if (value.form == JsonValue::Form::kList) {
    const ConnectType& items = parts_.empty() ? no_connect_type() : parts_[0];
    target.begin_list();
    for (const JsonValue& element : value.parts) items.show(element, target.element());
    return target.end_list();
  }
  target.begin_object();
  for (const JsonValue& part : value.parts) field(part.key).show(part, target.field(part.key));
  target.end_object();
}

void ConnectType::show_scalar(const JsonValue& value, ValueTarget& target) const {
  const auto give = [&](Scalar::Kind kind, std::string_view text) { target.scalar({kind, text}); };
  const ValueTarget::Holds holds = target.holds();
  const bool is_time = meaning_ >= Meaning::kDate && meaning_ <= Meaning::kDuration;
  if (holds == ValueTarget::Holds::kEncodedText || (is_time && holds == ValueTarget::Holds::kIntegers))
    return give(value.kind, value.text);
  if (!value.is_string()) {
    const auto count = is_time && (measure_ != 0 || meaning_ == Meaning::kDate)
                           ? integer_in<std::int64_t>(value)
                           : std::nullopt;
    return count ? give(Scalar::Kind::kString, spell_time(*count)) : give(value.kind, value.text);
  }
  if (meaning_ == Meaning::kDecimal)
    return give(Scalar::Kind::kNumber, decimal_from_base64(value.text, measure_));
  if (meaning_ == Meaning::kBits) return give(Scalar::Kind::kText, bits_from_base64(value.text, measure_));
  if (value.text.ends_with('Z') && (is_time || meaning_ == Meaning::kZonedTime))
    return give(Scalar::Kind::kString, value.text.substr(0, value.text.size() - 1) + (is_time ? "" : "+00"));
  // A database's JSON comes as the string that spells it.
  const bool is_text = meaning_ == Meaning::kText || meaning_ == Meaning::kJson || target.takes_json_text();
  give(is_text ? Scalar::Kind::kText : Scalar::Kind::kString, value.text);
}

std::string ConnectType::spell_time(std::int64_t count) const {
  if (meaning_ == Meaning::kDate) {
    // PostgreSQL's infinities come as days beyond its calendar; older connectors gave both a minus.
    constexpr std::int64_t kFirstDay = -2'440'588;
    constexpr std::int64_t kLastDay = 2'145'042'905;
    constexpr std::int64_t kOldInfinity = -2'147'472'692;
    if (count > kLastDay || count == kOldInfinity) return "infinity";
    return count < kFirstDay ? "-infinity"
                             : duckdb::Date::ToString(duckdb::date_t(static_cast<std::int32_t>(count)));
  }
  if (meaning_ == Meaning::kTimestamp && (count >= kInfiniteTimestamp || count <= -kInfiniteTimestamp))
    return count > 0 ? "infinity" : "-infinity";
  return meaning_ == Meaning::kDuration ? spell_span(count, measure_)
                                        : spell_moment(count, measure_, meaning_ == Meaning::kTime);
}

bool is_unavailable(const JsonValue& value) {
  // As text; as bytes in base64 and in hex; and as the UUID of version 3 with that name.
  constexpr std::array<std::string_view, 4> kSpellings{
      kUnavailable,
      "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
      "b68a35a7-17ad-35b3-af2a-ae46edb4545a"};
  // An hstore is a map, or the JSON of one, that has it as its only key and value.
  constexpr std::string_view kAsJson = R"({"__debezium_unavailable_value":"__debezium_unavailable_value"})";
  if (value.is_string()) return std::ranges::count(kSpellings, value.text) > 0 || value.text == kAsJson;
  if (value.form == JsonValue::Form::kObject)
    return value[kUnavailable].is_string() || is_unavailable(value["wkb"]);
  if (value.parts.size() == 1) return value.parts[0].is_string() && is_unavailable(value.parts[0]);
  // An array of numbers has one for each byte.
  return std::ranges::equal(value.parts, kUnavailable, [](const JsonValue& element, char byte) {
    std::string digits = std::to_string(byte);
    return significant_digits(element) == digits.erase(digits.find_last_not_of('0') + 1);
  });
}

}  // namespace deltaic::connectors
