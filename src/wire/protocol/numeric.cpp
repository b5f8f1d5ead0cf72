#include "wire/protocol/numeric.hpp"

#include <charconv>

#include "wire/protocol/bytes.hpp"

namespace deltaic::wire {
namespace {

constexpr std::size_t kGroup = 4;
enum NumericSign : std::uint16_t {
  kPlus = 0,
  kMinus = 0x4000,
  kNaN = 0xC000,
  kInfinity = 0xD000,
  kMinusInfinity = 0xF000
};

struct Digits {
  /// Takes a sign, digits and a point.
  explicit Digits(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative || text.starts_with('+') ? 1 : 0);
    const std::size_t point = std::min(text.find('.'), text.size());
    whole = text.substr(0, point);
    fraction = text.substr(std::min(point + 1, text.size()));
  }

  void move_point(int places) {
    std::string all = whole + fraction;
    const std::ptrdiff_t point = std::ssize(whole) + places;
    all.insert(0, std::max<std::ptrdiff_t>(-point, 0), '0')
        .append(std::max<std::ptrdiff_t>(point - std::ssize(all), 0), '0');
    whole = all.substr(0, std::max<std::ptrdiff_t>(point, 0));
    fraction = all.substr(whole.size());
  }

  std::string text() {
    whole.erase(0, whole.find_first_not_of('0'));
    return (is_negative ? "-" : "") + (whole.empty() ? "0" : whole) +
           (fraction.empty() ? "" : "." + fraction);
  }

  bool is_negative;
  std::string whole;
  std::string fraction;
};

}  // namespace

void put_numeric(std::string& out, std::string_view text) {
  Digits number(text);
  const std::size_t places = number.fraction.size();
  number.whole.insert(0, (kGroup - number.whole.size() % kGroup) % kGroup, '0');
  number.fraction.append((kGroup - places % kGroup) % kGroup, '0');
  const std::string all = number.whole + number.fraction;
  const std::size_t first = std::min(all.find_first_not_of('0'), all.size()) / kGroup;
  const std::size_t end = std::max((all.find_last_not_of('0') + kGroup) / kGroup, first);
  if (all.size() > INT16_MAX * kGroup)
    throw Refusal(state::kOutOfRange, "a number has too many digits for a numeric");
  put<std::uint16_t>(out, end - first);
  put<std::uint16_t>(out, first == end ? 0 : number.whole.size() / kGroup - first - 1);
  put<std::uint16_t>(out, number.is_negative ? kMinus : kPlus);
  put<std::uint16_t>(out, places);
  for (std::size_t group = first; group < end; ++group) {
    std::uint16_t digit = 0;
    std::from_chars(&all[group * kGroup], &all[group * kGroup] + kGroup, digit);
    put(out, digit);
  }
}

std::string numeric_as_text(std::string_view bytes) {
  ByteReader in(bytes, state::kBadBinary);
  const int count = in.number<std::uint16_t>();
  const int weight = in.number<std::int16_t>();
  const auto sign = in.number<std::uint16_t>();
  const std::size_t places = in.number<std::uint16_t>();
  if (sign == kNaN) return "NaN";
  if (sign == kInfinity || sign == kMinusInfinity) return sign == kInfinity ? "Infinity" : "-Infinity";
  Digits number(sign == kMinus ? "-" : "");
  for (int i = 0; i < count; ++i) {
    const std::string digit = std::to_string(in.number<std::uint16_t>());
    if (digit.size() > kGroup) throw Refusal(state::kBadBinary, "a numeric has a digit above 9999");
    number.fraction.append(kGroup - digit.size(), '0') += digit;
  }
  in.expect_end();
  if (sign != kPlus && sign != kMinus) throw Refusal(state::kBadBinary, "a numeric has an unknown sign");
  number.move_point((weight + 1) * static_cast<int>(kGroup));
  number.fraction.resize(places, '0');
  return number.text();
}

duckdb::Value numeric_value(std::string_view text) {
  constexpr int kMostExponent = 1000;
  const std::string lower = duckdb::StringUtil::Lower(std::string(text));
  if (lower == "nan" || lower.ends_with("inf") || lower.ends_with("infinity"))
    return duckdb::Value(lower).DefaultCastAs(duckdb::LogicalType::DOUBLE);
  const std::size_t mark = std::min(lower.find('e'), lower.size());
  Digits number(text.substr(0, mark));
  int exponent = 0;
  const char* end = lower.data() + lower.size();
  const bool has_exponent =
      mark < lower.size() &&
      std::from_chars(&lower[mark] + (lower[mark + 1] == '+' ? 2 : 1), end, exponent).ptr == end;
  const std::string all = number.whole + number.fraction;
  if (all.empty() || all.find_first_not_of("0123456789") != std::string::npos ||
      (mark < lower.size() && !has_exponent) || exponent > kMostExponent || exponent < -kMostExponent)
    throw Refusal(state::kBadText, "'" + std::string(text) + "' is not a number");
  number.move_point(exponent);
  const duckdb::Value plain(number.text());
  // A plan is kept for each list of types, so there are only a few widths.
  for (const std::uint8_t width : {9, 18, 38}) {
    if (number.whole.size() + number.fraction.size() <= width)
      return plain.DefaultCastAs(duckdb::LogicalType::DECIMAL(width, number.fraction.size()));
  }
  return plain;
}

}  // namespace deltaic::wire
