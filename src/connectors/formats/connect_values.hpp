// The encodings that Kafka Connect's JSON gives to values.
#pragma once

#include <string>
#include <string_view>

namespace deltaic::connectors {

/// False for the empty text.
bool is_base64(std::string_view text);

/// These throw `BadRecord` for other text.
std::string from_base64(std::string_view text);
/// The bytes are a signed integer with its highest byte first, which is divided by ten to the power `scale`.
std::string decimal_from_base64(std::string_view text, int scale);
/// The bytes have the lowest first. Gives at least `length` zeros and ones.
std::string bits_from_base64(std::string_view text, std::size_t length);

}  // namespace deltaic::connectors
