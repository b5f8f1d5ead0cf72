#include "connectors/type_inference.hpp"

#include <array>
#include <charconv>

#include <duckdb/common/types/date.hpp>
#include <duckdb/common/types/timestamp.hpp>

#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kDecimalDigits = 38;
/// A double holds any number with this many significant digits.
constexpr std::size_t kDoubleDigits = 15;

std::string_view take_digits(std::string_view& text) {
  const auto digits =
      text.substr(0, std::ranges::find_if_not(text, duckdb::StringUtil::CharacterIsDigit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

bool take_one_of(std::string_view& text, std::string_view characters) {
  const bool found = !text.empty() && characters.find(text[0]) != std::string_view::npos;
  if (found) text.remove_prefix(1);
  return found;
}

/// Whether the nearest double, printed with as many significant digits, gives these digits again.
bool double_holds(std::string_view whole, std::string_view fraction, std::string_view exponent) {
  if (whole.size() + fraction.size() <= kDoubleDigits && exponent.empty()) return true;
  auto digits = std::string(whole).append(fraction);
  digits.erase(digits.find_last_not_of('0') + 1).erase(0, digits.find_first_not_of('0'));
  std::array<char, 64> printed{};
  if (digits.empty() || digits.size() > kDecimalDigits) return digits.empty();

  const auto text = std::string(whole).append(".").append(fraction).append(exponent);
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) return false;
  const auto gives_digits = [&](auto... precision) {
    std::string again(printed.data(), std::to_chars(printed.begin(), printed.end(), value,
                                                    std::chars_format::scientific, precision...)
                                          .ptr);
    std::erase(again, '.');
    return again.starts_with(digits + 'e');
  };
  return gives_digits() || gives_digits(static_cast<int>(digits.size()) - 1);
}

}  // namespace

void TypeInference::observe(std::string_view text) {
  const auto first = text.find_first_not_of(' ');
  const auto kind = first == std::string_view::npos
                        ? kText
                        : classify(text.substr(first, text.find_last_not_of(' ') + 1 - first));
  if (kind == kText && (seen_ & kText) == 0) first_text_ = text;
  seen_ |= kind;
}

TypeInference::Kind TypeInference::classify(std::string_view text) {
  if (text.size() >= 10 && text[4] == '-' && text[7] == '-') return classify_time(text);
  if (!spellings_.numbers) return kText;
  for (const std::string_view word : {"true", "false", "True", "False", "TRUE", "FALSE"}) {
    if (text == word) return kBoolean;
  }
  for (const std::string_view word : {"NaN", "nan", "inf", "-inf", "Infinity", "-Infinity"}) {
    if (text == word) return kNotFinite;
  }
  return classify_number(text);
}

TypeInference::Kind TypeInference::classify_number(std::string_view text) {
  auto rest = text;
  take_one_of(rest, "-");
  const auto whole = take_digits(rest);
  const char separator = rest.empty() ? '\0' : rest[0];
  const bool separated = take_one_of(rest, ".,");
  const auto fraction = take_digits(rest);
  const auto exponent = rest;
  if (take_one_of(rest, "eE")) {
    // Without a fraction or a sign, as in 12E3, it is more likely a code.
    const bool has_sign = take_one_of(rest, "+-");
    if (take_digits(rest).empty() || !(has_sign || separated)) return kText;
  }
  const bool padded = whole.size() > 1 && whole[0] == '0';
  if (!rest.empty() || padded || (separated ? fraction.empty() : whole.empty())) return kText;
  if (separated && spellings_.decimal_separator.value_or(separator) != separator) return kText;

  whole_digits_ = std::max(whole_digits_, whole.size());
  fraction_digits_ = std::max(fraction_digits_, fraction.size());
  has_exponent_ = has_exponent_ || !exponent.empty();
  double_rounds_ = double_rounds_ || !double_holds(whole, fraction, exponent);
  if (!separated && exponent.empty()) {
    std::int64_t value = 0;
    return std::from_chars(text.begin(), text.end(), value).ec == std::errc{} ? kInteger : kWideInteger;
  }
  if (first_real_.empty()) first_real_ = text;
  could_be_grouped_ = could_be_grouped_ && fraction.size() == 3 && exponent.empty() && whole.size() <= 3 &&
                      !whole.empty() && whole != "0";
  const bool comma = separated ? separator == ',' : (seen_ & kCommaReal) != 0;
  return comma ? kCommaReal : kPointReal;
}

TypeInference::Kind TypeInference::classify_time(std::string_view text) {
  duckdb::timestamp_t moment;
  bool has_offset = false;
  duckdb::string_t zone(nullptr, 0);
  const auto parsed =
      duckdb::Timestamp::TryConvertTimestampTZ(text.data(), text.size(), moment, true, has_offset, zone);
  if (parsed != duckdb::TimestampCastResult::SUCCESS || zone.GetSize() > 0) return kText;
  if (text.size() == 10) return kDate;
  auto rest = text.substr(std::min(text.find('.'), text.size() - 1) + 1);
  const auto fraction = take_digits(rest);
  const auto digits = fraction.find_last_not_of('0') + 1;
  if (digits > 9 || (digits > 6 && has_offset)) return kText;
  if (has_offset) return kZoned;
  return digits > 6 ? kNanoseconds : kTimestamp;
}

std::string TypeInference::sql_type() const {
  constexpr unsigned kIntegers = kInteger | kWideInteger;
  if (saw_only(kBoolean)) return "BOOLEAN";
  if (saw_only(kInteger)) return "BIGINT";
  if (saw_only(kIntegers)) return whole_digits_ <= kDecimalDigits ? "HUGEINT" : "";
  if (saw_only(kIntegers | kNotFinite | kPointReal) || saw_only(kIntegers | kNotFinite | kCommaReal)) {
    if (!double_rounds_) return "DOUBLE";
    const bool fits =
        !has_exponent_ && (seen_ & kNotFinite) == 0 && whole_digits_ + fraction_digits_ <= kDecimalDigits;
    return fits ? "DECIMAL(38, " + std::to_string(fraction_digits_) + ")" : "";
  }
  if (saw_only(kDate)) return "DATE";
  if (saw_only(kDate | kTimestamp)) return "TIMESTAMP";
  if (saw_only(kDate | kTimestamp | kNanoseconds)) return "TIMESTAMP_NS";
  return saw_only(kZoned) ? "TIMESTAMPTZ" : "";
}

std::string TypeInference::conversion(const std::string& column, const std::string& source,
                                      const Warn& warn) const {
  const auto type = sql_type();
  auto value = sql_identifier(column);
  if (type.empty()) {
    if ((seen_ & ~kText) != 0) {
      const auto cause = (seen_ & kText) != 0 ? "it holds '" + first_text_ + "'"
                                              : "no other type holds all its values exactly";
      warn(source + ": column " + value + " is read as text, because " + cause);
    }
    return value;
  }
  if (!first_real_.empty() && could_be_grouped_ && !spellings_.decimal_separator) {
    throw InputError(source + ": " + first_real_ + " in column " + value +
                     " may be a fraction or have a thousands separator; set decimal_separator");
  }
  if (spellings_.numbers) value = "trim(" + value + ")";
  if ((seen_ & kCommaReal) != 0) value = "replace(" + value + ", ',', '.')";
  return value + "::" + type;
}

}  // namespace deltaic::connectors
