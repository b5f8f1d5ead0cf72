// The encodings that Kafka Connect's JSON gives to values. Avro shares some.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace deltaic::connectors {

/// False for the empty text.
bool is_base64(std::string_view text);

/// These throw `BadRecord` for other text.
std::string from_base64(std::string_view text);
/// The bytes are a signed integer with its highest byte first, which is divided by ten to the power `scale`.
std::string decimal_from_bytes(std::string bytes, int scale);
inline std::string decimal_from_base64(std::string_view text, int scale) {
  return decimal_from_bytes(from_base64(text), scale);
}
/// The bytes have the lowest first. Gives at least `length` zeros and ones.
std::string bits_from_base64(std::string_view text, std::size_t length);

/// Of a count of units of so many nanoseconds. These two throw `BadRecord` for one that is too large.
std::string spell_moment(std::int64_t count, int unit, bool is_time_of_day);
std::string spell_span(std::int64_t count, int unit);

/// Debezium's timestamps are infinite from here on, in either direction.
inline constexpr std::int64_t kInfiniteTimestamp = 9'223'372'036'825'200'000;

}  // namespace deltaic::connectors
