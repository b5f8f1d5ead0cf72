#include "connectors/formats/connect_values.hpp"

#include <algorithm>

#include <duckdb/common/types/blob.hpp>
#include <duckdb/common/types/time.hpp>

#include "connectors/formats/spelling.hpp"
#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {
namespace {

/// And the nanoseconds that are left.
std::pair<std::int64_t, int> in_microseconds(std::int64_t count, int unit) {
  const Int128 all = Int128{count} * unit;
  const auto nanoseconds = static_cast<int>((all % 1000 + 1000) % 1000);
  const Int128 wide = (all - nanoseconds) / 1000;
  if (wide >= kInfiniteTimestamp || wide <= -kInfiniteTimestamp / 2)
    throw BadRecord("it has a time beyond the calendar");
  return {static_cast<std::int64_t>(wide), nanoseconds};
}

}  // namespace

bool is_base64(std::string_view text) {
  if (text.empty() || text.size() % 4 != 0) return false;
  text.remove_suffix(text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0);
  return text.find_first_not_of(duckdb::Blob::BASE64_MAP) == std::string_view::npos;
}

std::string from_base64(std::string_view text) {
  if (text.empty()) return {};
  if (!is_base64(text)) throw BadRecord("it has bytes that are not in base64");
  return duckdb::Blob::FromBase64({text.data(), static_cast<std::uint32_t>(text.size())});
}

std::string decimal_from_bytes(std::string bytes, int scale) {
  // PostgreSQL's limit for a declared precision, with room to spare. The division is quadratic.
  constexpr int kMostDigits = 4000;
  if (bytes.empty() || bytes.size() > kMostDigits / 2 || scale < -kMostDigits || scale > kMostDigits)
    throw BadRecord("it has a decimal without digits, or with thousands of them");
  const bool is_negative = (bytes[0] & 0x80) != 0;
  if (is_negative) {
    for (char& byte : bytes) byte = static_cast<char>(~byte);
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte) {
      *byte = static_cast<char>(*byte + 1);
      if (*byte != 0) break;
    }
  }
  // Lowest first, until they are reversed.
  std::string digits(std::max(-scale, 0), '0');
  while (bytes.find_first_not_of('\0') != std::string::npos) {
    int remainder = 0;
    for (char& byte : bytes) {
      remainder = remainder * 256 + static_cast<unsigned char>(byte);
      byte = static_cast<char>(remainder / 10);
      remainder %= 10;
    }
    digits += static_cast<char>('0' + remainder);
  }
  digits.resize(std::max<std::size_t>(digits.find_last_not_of('0') + 1, std::max(scale, 0) + 1), '0');
  if (scale > 0) digits.insert(scale, ".");
  if (is_negative) digits += '-';
  std::ranges::reverse(digits);
  return digits;
}

std::string bits_from_base64(std::string_view text, std::size_t length) {
  std::string bits;
  for (const char byte : from_base64(text)) {
    for (int bit = 0; bit < 8; ++bit) bits += (byte >> bit & 1) != 0 ? '1' : '0';
  }
  bits.resize(std::max({bits.find_last_of('1') + 1, length, std::size_t{1}}), '0');
  std::ranges::reverse(bits);
  return bits;
}

std::string spell_moment(std::int64_t count, int unit, bool is_time_of_day) {
  const auto [microseconds, nanoseconds] = in_microseconds(count, unit);
  // MySQL's TIME is also a span, of up to 838 hours.
  if (is_time_of_day && (microseconds < 0 || microseconds > duckdb::Interval::MICROS_PER_DAY))
    return duckdb::Interval::ToString({0, 0, microseconds});
  std::string text = is_time_of_day ? duckdb::Time::ToString(duckdb::dtime_t(microseconds))
                                    : duckdb::Timestamp::ToString(duckdb::timestamp_t(microseconds));
  if (nanoseconds == 0) return text;
  if (text.find('.') == std::string::npos) text += '.';
  text.resize(text.find('.') + 7, '0');
  return text + std::to_string(1000 + nanoseconds).substr(1);
}

std::string spell_span(std::int64_t count, int unit) {
  const auto [microseconds, nanoseconds] = in_microseconds(count, unit);
  if (nanoseconds != 0) throw BadRecord("it has a span with nanoseconds; list its column as BIGINT");
  return std::to_string(microseconds) + " microseconds";
}

}  // namespace deltaic::connectors
