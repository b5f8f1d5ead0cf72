// The integers of the row encoding (see encoding.hpp), for code that builds or reads entries by hand.
#pragma once

#include <bit>
#include <cstdint>

#include "base/varint.hpp"

namespace deltaic {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

namespace tag {
inline constexpr std::uint8_t kNullFirst = 0x00;
inline constexpr std::uint8_t kZero = 0x11;
inline constexpr std::uint8_t kLargestInline = 0xED;
inline constexpr std::uint8_t kValue = 0x80;
inline constexpr std::uint8_t kNull = 0xFF;
}  // namespace tag

/// `encode_integer` may write this many bytes, though it keeps fewer.
inline constexpr std::size_t kMaxIntegerBytes = 17;

/// Returns the end of the encoding.
inline char* encode_integer(char* out, std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  if (bits <= tag::kLargestInline - tag::kZero) {
    *out = static_cast<char>(tag::kZero + bits);
    return out + 1;
  }
  const unsigned length = (71 - std::countl_zero((value < 0 ? ~bits : bits) | 1)) / 8;
  *out = static_cast<char>(value < 0 ? tag::kZero - length : tag::kLargestInline + length);
  put(out + 1, __builtin_bswap64(bits << (64 - 8 * length)));
  return out + 1 + length;
}

/// The same for 128 bits, which are in two's complement if `negative`.
inline char* encode_wide_integer(char* out, UInt128 bits, bool negative) {
  const UInt128 magnitude = negative ? ~bits : bits;
  if (magnitude >> 63 == 0) return encode_integer(out, static_cast<std::int64_t>(bits));
  unsigned length = 8;
  while (length < 16 && magnitude >> (8 * length) != 0) ++length;
  *out++ = static_cast<char>(negative ? tag::kZero - length : tag::kLargestInline + length);
  while (length-- > 0) *out++ = static_cast<char>(bits >> (8 * length));
  return out;
}

/// Reads an integer of at most 64 bits that is not NULL, and moves `in` past it.
inline std::int64_t decode_integer(const char*& in) {
  const auto first = static_cast<std::uint8_t>(*in++);
  if (first >= tag::kZero && first <= tag::kLargestInline) return first - tag::kZero;
  const bool negative = first < tag::kZero;
  const unsigned length = negative ? tag::kZero - first : first - tag::kLargestInline;
  const std::uint64_t word = __builtin_bswap64(load<std::uint64_t>(in));
  in += length;
  const unsigned unused = 64 - 8 * length;
  return static_cast<std::int64_t>(negative ? ~(~word >> unused) : word >> unused);
}

inline UInt128 decode_wide_integer(const char*& in) {
  const auto first = static_cast<std::uint8_t>(*in);
  if (first > tag::kZero - 8 && first < tag::kLargestInline + 8)
    return static_cast<UInt128>(Int128{decode_integer(in)});
  ++in;
  const bool negative = first < tag::kZero;
  UInt128 bits = negative ? ~UInt128{0} : 0;
  for (unsigned length = negative ? tag::kZero - first : first - tag::kLargestInline; length > 0; --length) {
    bits = bits << 8 | static_cast<std::uint8_t>(*in++);
  }
  return bits;
}

}  // namespace deltaic
