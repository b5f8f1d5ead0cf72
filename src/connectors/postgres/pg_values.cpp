#include "connectors/postgres/pg_values.hpp"

#include "connectors/formats/spelling.hpp"
#include "connectors/formats/text_cursor.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using PgForm = PgType::Form;

struct BuiltInType {
  std::int64_t oid;
  PgForm form;
  LogicalTypeId type;
};

/// These numbers are the same in every server.
constexpr std::array<BuiltInType, 17> kBuiltInTypes{{
    {16, PgForm::kBoolean, LogicalTypeId::BOOLEAN},
    {17, PgForm::kBytes, LogicalTypeId::BLOB},
    {20, PgForm::kInteger, LogicalTypeId::BIGINT},
    {21, PgForm::kInteger, LogicalTypeId::SMALLINT},
    {23, PgForm::kInteger, LogicalTypeId::INTEGER},
    {26, PgForm::kInteger, LogicalTypeId::BIGINT},
    {114, PgForm::kJson, LogicalTypeId::VARCHAR},
    {700, PgForm::kFloat, LogicalTypeId::FLOAT},
    {701, PgForm::kDouble, LogicalTypeId::DOUBLE},
    {1082, PgForm::kMoment, LogicalTypeId::DATE},
    {1083, PgForm::kText, LogicalTypeId::TIME},
    {1114, PgForm::kMoment, LogicalTypeId::TIMESTAMP},
    {1184, PgForm::kMoment, LogicalTypeId::TIMESTAMP_TZ},
    {1186, PgForm::kInterval, LogicalTypeId::INTERVAL},
    {1266, PgForm::kText, LogicalTypeId::TIME_TZ},
    {2950, PgForm::kText, LogicalTypeId::UUID},
    {3802, PgForm::kJson, LogicalTypeId::VARCHAR},
}};
constexpr std::int64_t kNumericOid = 1700;

/// The modifier is four more than the precision above 16 bits and the scale, with its sign, in 11.
PgType numeric_type(std::int64_t modifier) {
  constexpr int kMost = kDecimalDigits;
  if (modifier < 0) return {PgForm::kNumeric, LogicalType::DECIMAL(kMost, 0), 0, true};
  const auto precision = static_cast<int>((modifier - 4) >> 16);
  const auto scale = static_cast<int>((((modifier - 4) & 0x7FF) ^ 0x400) - 0x400);
  const int width = std::max(precision - std::min(scale, 0), scale);
  if (width > kMost) return {};
  return {PgForm::kNumeric, LogicalType::DECIMAL(width, std::max(scale, 0))};
}

template <class T>
T take_number(std::string_view& text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) throw BadRecord("it has '" + std::string(text) + "' in place of a number");
  text = {end, text.end()};
  return number;
}

/// From ISO 8601, such as `P1Y-2M3DT4H5M-6.5S`.
std::string spell_interval(std::string_view text) {
  if (!text.starts_with('P')) return std::string(text);
  std::int64_t months = 0;
  std::int64_t days = 0;
  Int128 microseconds = 0;
  bool is_time = false;
  for (text.remove_prefix(1); !text.empty(); text.remove_prefix(std::min<std::size_t>(1, text.size()))) {
    if (text[0] == 'T') {
      is_time = true;
      continue;
    }
    const int sign = text[0] == '-' ? -1 : 1;
    const auto count = take_number<std::int64_t>(text);
    if (TextCursor rest(text); rest.take('.')) {
      std::string fraction(rest.digits());
      fraction.resize(6, '0');
      microseconds += sign * value_of(fraction);
      text = rest.rest();
    }
    const char unit = text.empty() ? 'S' : text[0];
    if (is_time) microseconds += Int128{count} * 1'000'000 * (unit == 'H' ? 3600 : unit == 'M' ? 60 : 1);
    if (!is_time) unit == 'D' ? days += count : months += count * (unit == 'Y' ? 12 : 1);
  }
  return std::to_string(months) + " months " + std::to_string(days) + " days " +
         std::to_string(static_cast<std::int64_t>(microseconds)) + " microseconds";
}

void show_bytes(std::string_view text, ValueTarget& target) {
  const auto digit = [](char c) { return (c & 0xF) + (c > '9' ? 9 : 0); };
  std::string bytes(text.size() / 2 - std::min<std::size_t>(1, text.size() / 2), '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(digit(text[2 * i + 2]) << 4 | digit(text[2 * i + 3]));
  target.bytes(bytes);
}

void show_element(PgForm form, std::string_view text, ValueTarget& target) {
  using enum Scalar::Kind;
  switch (form) {
    case PgForm::kText:
      return target.scalar({kText, text});
    case PgForm::kBoolean:
      return target.scalar({kBoolean, text == "t" ? "true" : "false"});
    case PgForm::kInteger: {
      std::string_view rest = text;
      return target.integer(take_number<std::int64_t>(rest), text);
    }
    case PgForm::kNumeric:
    case PgForm::kDouble:
      return target.scalar({kNumber, text});
    case PgForm::kFloat:
      // Rounding its digits to a double first would not always give the same float.
      return target.real(take_number<float>(text));
    case PgForm::kBytes:
      return show_bytes(text, target);
    case PgForm::kJson:
      return target.scalar({kString, text});
    case PgForm::kMoment: {
      if (!text.ends_with(" BC")) return target.scalar({kText, text});
      std::string spelled(text.substr(0, text.size() - 3));
      return target.scalar({kText, spelled.insert(text.find(' '), " (BC)")});
    }
    case PgForm::kInterval:
      return target.scalar({kText, spell_interval(text)});
  }
}

/// Takes one `{…}` off the text.
void show_array(PgForm form, TextCursor& in, ValueTarget& target) {
  target.begin_list();
  in.take('{');
  for (std::string text; !in.at_end() && !in.take('}'); in.take(',')) {
    if (in.peek() == '{') {
      show_array(form, in, target.element());
      continue;
    }
    text.clear();
    const bool is_quoted = in.take('"');
    while (!in.at_end() && (is_quoted ? !in.take('"') : in.peek() != ',' && in.peek() != '}')) {
      in.take('\\');
      in.take((text += in.peek()).back());
    }
    !is_quoted&& text == "NULL" ? target.element().null() : show_element(form, text, target.element());
  }
  target.end_list();
}

}  // namespace

LogicalType PgType::sql_type() const {
  LogicalType type = element;
  for (int i = 0; i < dimensions; ++i) type = LogicalType::LIST(type);
  return type;
}

void PgType::show(std::string_view text, ValueTarget& target) const {
  if (dimensions == 0) return show_element(form, text, target);
  // An array that does not count from 1 starts with its bounds, which no list holds.
  if (!text.starts_with('{')) return target.scalar({Scalar::Kind::kText, text});
  TextCursor in(text);
  show_array(form, in, target);
}

PgType PgTypes::find(PgConnection& connection, std::int64_t oid, std::int64_t modifier, int dimensions) {
  if (oid == kNumericOid) return numeric_type(modifier);
  if (const auto found = std::ranges::find(kBuiltInTypes, oid, &BuiltInType::oid);
      found != kBuiltInTypes.end())
    return {found->form, found->form == PgForm::kJson ? LogicalType::JSON() : found->type};
  if (!known_.contains(oid)) {
    known_.emplace(
        oid, connection.run("SELECT t.typtype, t.typbasetype, t.typtypmod, t.typndims, e.oid FROM pg_type t "
                            "LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid AND e.typdelim "
                            "= ',' WHERE t.oid = $1",
                            {std::to_string(oid)}));
  }
  const PgRows& type = known_.at(oid);
  const std::string sort = type.text(0, 0);
  if (sort == "d")
    return find(connection, type.number(0, 1), type.number(0, 2), static_cast<int>(type.number(0, 3)));
  if (type.number(0, 4) == 0) return {.changeable = sort == "e" || sort == "c" ? oid : 0};
  PgType array = find(connection, type.number(0, 4), modifier, 0);
  // The elements of an array of a domain over arrays are quoted, and stay text.
  if (array.dimensions > 0) array = {.changeable = array.changeable};
  array.dimensions = std::max(dimensions, 1);
  return array;
}

}  // namespace deltaic::connectors
