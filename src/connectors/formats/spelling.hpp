// Numbers and times as people and programs write them. Nothing here rounds.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "connectors/contract/spellings.hpp"

namespace deltaic::connectors {

__extension__ using Int128 = __int128;

/// The most digits in a DECIMAL.
inline constexpr std::size_t kDecimalDigits = 38;

/// Views into the text that it was parsed from.
struct Number {
  bool is_negative = false;
  /// With any marks between its thousands.
  std::string_view whole;
  /// A point, a comma, or zero.
  char separator = 0;
  std::string_view fraction;
  /// From the `e` on.
  std::string_view exponent;
  /// Like 007, +44 or 12E3: more likely a code than a quantity.
  bool is_like_a_code = false;

  /// Like 1,234 or 1.234, whose separator may mark thousands.
  bool may_be_grouped() const {
    return fraction.size() == 3 && exponent.empty() && !whole.empty() && whole.size() <= 3 && whole != "0";
  }
  /// The same with its separator taken for the mark of thousands.
  Number as_grouped() const {
    return {is_negative, {whole.data(), whole.size() + 1 + fraction.size()}, 0, {}, {}, is_like_a_code};
  }
  /// What stands between its thousands, or zero.
  char group_mark() const {
    const char mark = whole.size() > 4 ? whole[whole.size() - 4] : '0';
    return mark == '.' || mark == ',' ? mark : '\0';
  }
  bool is_integer() const { return separator == 0 && exponent.empty(); }
  /// Times ten to the power `scale`, if that is whole and has at most `kDecimalDigits` digits.
  std::optional<Int128> scaled(int scale) const;
  /// The nearest one, unless it is out of range.
  std::optional<double> to_double() const;
  /// Whether that, printed with as many significant digits, gives these digits again.
  bool fits_a_double() const;
};

/// A lone mark, as in 1,234, is taken for the separator. In 1.234,5 and 1,234,567 thousands are marked.
std::optional<Number> parse_number(std::string_view text);
/// NaN and the infinities.
std::optional<double> parse_not_finite(std::string_view text);
std::optional<bool> parse_boolean(std::string_view text);
/// Such as NA or \N, which programs write for a missing value.
bool is_missing_marker(std::string_view text);

struct Moment {
  /// Since 1970, in UTC if it has a zone.
  std::int64_t microseconds = 0;
  /// What follows the last whole microsecond.
  int nanoseconds = 0;
  bool has_time = false;
  bool has_zone = false;
  /// Its date was like 01/02/2026, and would have been another in the other order.
  bool depends_on_order = false;
  /// It was like 26-02-01, which is often written with the year first.
  bool may_have_year_first = false;
};

/// A date, in numbers or with an English month, and perhaps a time and an offset. With dots, as in
/// 01.02.2026, the day is first unless `order` says otherwise. A year of two digits is from 1969 to 2068.
std::optional<Moment> parse_moment(std::string_view text, std::optional<DateOrder> order);
/// Counted from midnight.
std::optional<Moment> parse_time_of_day(std::string_view text);
/// Without `scale` (see `SourceSettings::epoch_scale`), the unit is the one that gives 1990 to 2100.
std::optional<Moment> from_epoch(const Number& number, std::optional<int> scale);

inline std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace deltaic::connectors
