#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <string>

#include "connectors/formats/spelling.hpp"
#include "connectors/formats/text_cursor.hpp"

namespace deltaic::connectors {
namespace {

/// A double holds any number with this many significant digits.
constexpr std::size_t kDoubleDigits = 15;
constexpr std::size_t kMostExponentDigits = 4;

std::string all_digits(const Number& number) {
  std::string digits(number.whole);
  std::erase_if(digits, [](char c) { return c == '.' || c == ','; });
  return digits.append(number.fraction);
}

int exponent_of(const Number& number) {
  TextCursor in(number.exponent.substr(number.exponent.empty() ? 0 : 1));
  const bool is_negative = !in.take('+') && in.take('-');
  return (is_negative ? -1 : 1) * value_of(in.digits());
}

/// Moves past groups such as `.234.567`, if there are several or the other separator comes after them. In
/// India all but the last have two digits.
void take_thousands(TextCursor& in) {
  const char mark = in.peek();
  if (mark != '.' && mark != ',') return;
  TextCursor ahead = in;
  std::size_t groups = 0;
  std::size_t pairs = 0;
  for (; ahead.take(mark); ++groups) {
    const std::size_t digits = ahead.digits().size();
    if (digits == 2 && mark == ',' && pairs == groups) {
      ++pairs;
    } else if (digits != 3) {
      return;
    }
  }
  if (pairs > 0 && groups != pairs + 1) return;
  if (ahead.peek() == (mark == '.' ? ',' : '.') || (groups > 1 && ahead.at_end())) in = ahead;
}

bool is_like_an_address(std::string_view whole) {
  TextCursor in(whole);
  int parts = 0;
  while (value_of(in.digits()) < 256 && ++parts < 4 && in.take('.')) continue;
  return parts == 4 && in.at_end();
}

}  // namespace

std::optional<Number> parse_number(std::string_view text) {
  TextCursor in(text);
  Number number;
  number.is_like_a_code = in.take('+');
  number.is_negative = !number.is_like_a_code && in.take('-');
  number.whole = in.digits();
  number.is_like_a_code |= number.whole.size() > 1 && number.whole[0] == '0';
  if (!number.whole.empty() && number.whole.size() <= 3) {
    take_thousands(in);
    number.whole = {number.whole.data(), in.rest().data()};
    if (number.whole.size() > 4 && in.at_end())
      number.is_like_a_code |= number.whole[0] == '0' || is_like_an_address(number.whole);
  }
  if (const char next = in.peek(); in.take('.') || in.take(',')) {
    number.separator = next;
    number.fraction = in.digits();
  }
  if (number.separator != 0 ? number.fraction.empty() : number.whole.empty()) return std::nullopt;
  if (in.at_end()) return number;

  number.exponent = in.rest();
  if (!in.take('e') && !in.take('E')) return std::nullopt;
  const bool has_sign = in.take('+') || in.take('-');
  number.is_like_a_code |= !has_sign && number.separator == 0;
  const std::size_t digits = in.digits().size();
  return digits > 0 && digits <= kMostExponentDigits && in.at_end() ? std::optional(number) : std::nullopt;
}

std::optional<Int128> Number::scaled(int scale) const {
  std::string digits = all_digits(*this);
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return 0;
  const std::int64_t size = std::ssize(digits) + scale + exponent_of(*this) - std::ssize(fraction);
  const auto significant = static_cast<std::int64_t>(digits.find_last_not_of('0') + 1);
  if (size < significant || size > static_cast<std::int64_t>(kDecimalDigits)) return std::nullopt;
  digits.resize(static_cast<std::size_t>(size), '0');
  Int128 value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return is_negative ? -value : value;
}

std::optional<double> Number::to_double() const {
  std::string_view text(whole.data(),
                        whole.size() + (separator != 0 ? 1 : 0) + fraction.size() + exponent.size());
  std::string plain;
  if (separator == ',' || group_mark() != 0) {
    plain = all_digits(*this);
    text = plain.insert(plain.size() - fraction.size(), ".").append(exponent);
  }
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) return std::nullopt;
  return is_negative ? -value : value;
}

bool Number::fits_a_double() const {
  if (whole.size() + fraction.size() <= kDoubleDigits && exponent.empty()) return true;
  std::string digits = all_digits(*this);
  digits.erase(digits.find_last_not_of('0') + 1).erase(0, digits.find_first_not_of('0'));
  if (digits.empty() || digits.size() > kDecimalDigits) return digits.empty();
  const std::optional<double> value = to_double();
  const auto gives_digits = [&](auto... precision) {
    std::array<char, 64> printed{};
    std::string again(printed.data(), std::to_chars(printed.begin(), printed.end(), std::abs(*value),
                                                    std::chars_format::scientific, precision...)
                                          .ptr);
    std::erase(again, '.');
    return again.starts_with(digits + 'e');
  };
  return value && (gives_digits() || gives_digits(static_cast<int>(digits.size()) - 1));
}

std::optional<double> parse_not_finite(std::string_view text) {
  if (text == "NaN" || text == "nan") return std::numeric_limits<double>::quiet_NaN();
  TextCursor in(text);
  const double sign = in.take('-') ? -1 : 1;
  if (in.rest() == "inf" || in.rest() == "Infinity") return sign * std::numeric_limits<double>::infinity();
  return std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view text) {
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

bool is_missing_marker(std::string_view text) {
  // What programs write for NULL. What people type, such as N/A, may be a mistake, and is left to `nullstr`.
  constexpr std::array<std::string_view, 6> kMarkers{"NA", "#N/A", "\\N", "NULL", "null", "None"};
  return std::ranges::find(kMarkers, text) != kMarkers.end();
}

}  // namespace deltaic::connectors
