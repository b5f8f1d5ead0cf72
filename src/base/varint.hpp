// Little-endian base-128 integers. Signed ones are zigzag-coded first, so small magnitudes stay short.
#pragma once

#include <cstdint>
#include <cstring>

namespace deltaic {

inline constexpr std::size_t kMaxVarintBytes = 10;

inline char* put_varint(char* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

inline std::uint64_t take_varint(const char*& in) {
  if (static_cast<std::uint8_t>(*in) < 0x80) [[likely]] {
    return static_cast<std::uint8_t>(*in++);
  }
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(*in++);
    value |= static_cast<std::uint64_t>(byte & 0x7F) << (shift & 63);
    if (byte < 0x80) return value;
  }
}

inline std::uint64_t zigzag(std::int64_t value) {
  return (static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63);
}

inline std::int64_t unzigzag(std::uint64_t value) {
  return static_cast<std::int64_t>((value >> 1) ^ (~(value & 1) + 1));
}

/// Reads a value at any alignment.
template <class T>
T load(const char* in) {
  T value;
  std::memcpy(&value, in, sizeof value);
  return value;
}

/// Writes a value at any alignment, and returns its end.
template <class T>
char* put(char* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

}  // namespace deltaic
