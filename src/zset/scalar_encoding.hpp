// Writes and reads one value of each of DuckDB's physical types that has no children. See encoding.hpp.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include <duckdb.hpp>

#include "base/check.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic {

template <class Float>
using FloatBits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;

template <class Bits>
Bits swap_bytes(Bits bits) {
  if constexpr (sizeof(Bits) == 4) {
    return __builtin_bswap32(bits);
  } else {
    return __builtin_bswap64(bits);
  }
}

inline Int128 to_int128(const duckdb::hugeint_t& value) {
  return static_cast<Int128>(static_cast<UInt128>(value.upper) << 64 | value.lower);
}

inline duckdb::hugeint_t to_hugeint(Int128 value) {
  return {static_cast<std::int64_t>(value >> 64), static_cast<std::uint64_t>(value)};
}

/// Calls `visit` with a value of the C++ type that holds `type`.
template <class Visit>
decltype(auto) with_scalar_type(duckdb::PhysicalType type, Visit visit) {
  using duckdb::PhysicalType;
  switch (type) {
    case PhysicalType::BOOL:
    case PhysicalType::UINT8:
      return visit(std::uint8_t{});
    case PhysicalType::UINT16:
      return visit(std::uint16_t{});
    case PhysicalType::UINT32:
      return visit(std::uint32_t{});
    case PhysicalType::UINT64:
      return visit(std::uint64_t{});
    case PhysicalType::INT8:
      return visit(std::int8_t{});
    case PhysicalType::INT16:
      return visit(std::int16_t{});
    case PhysicalType::INT32:
      return visit(std::int32_t{});
    case PhysicalType::INT64:
      return visit(std::int64_t{});
    case PhysicalType::INT128:
      return visit(duckdb::hugeint_t{});
    case PhysicalType::UINT128:
      return visit(duckdb::uhugeint_t{});
    case PhysicalType::FLOAT:
      return visit(float{});
    case PhysicalType::DOUBLE:
      return visit(double{});
    case PhysicalType::INTERVAL:
      return visit(duckdb::interval_t{});
    case PhysicalType::VARCHAR:
      return visit(duckdb::string_t{});
    default:
      fail_internally("a type has no encoding");
  }
}

inline char* encode_string(char* out, std::string_view text) {
  *out++ = static_cast<char>(tag::kValue);
  bool plain = true;
  for (const char c : text) plain &= static_cast<std::uint8_t>(c) > 1;
  if (plain) {
    std::memcpy(out, text.data(), text.size());
    out += text.size();
  } else {
    for (const char c : text) {
      const bool escaped = static_cast<std::uint8_t>(c) <= 1;
      if (escaped) *out++ = 1;
      *out++ = escaped ? static_cast<char>(c + 1) : c;
    }
  }
  *out++ = 0;
  return out;
}

/// Returns the end of the encoding. It may write up to `kMaxIntegerBytes` past that.
template <class T>
char* encode_scalar(char* out, const T& value, bool canonical) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return encode_wide_integer(out, value, false);
  } else if constexpr (std::is_integral_v<T>) {
    return encode_integer(out, value);
  } else if constexpr (std::is_same_v<T, duckdb::hugeint_t>) {
    return encode_wide_integer(out, static_cast<UInt128>(to_int128(value)), value.upper < 0);
  } else if constexpr (std::is_same_v<T, duckdb::uhugeint_t>) {
    return encode_wide_integer(out, static_cast<UInt128>(value.upper) << 64 | value.lower, false);
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kSign = FloatBits<T>{1} << (8 * sizeof(T) - 1);
    auto bits = std::bit_cast<FloatBits<T>>(value);
    if (canonical && value == 0) bits = 0;
    if (canonical && std::isnan(value))
      bits = std::bit_cast<FloatBits<T>>(std::numeric_limits<T>::quiet_NaN());
    *out = static_cast<char>(tag::kValue);
    return put(out + 1, swap_bytes<FloatBits<T>>((bits & kSign) != 0 ? ~bits : bits | kSign));
  } else if constexpr (std::is_same_v<T, duckdb::interval_t>) {
    std::int64_t months = value.months;
    std::int64_t days = value.days;
    std::int64_t micros = value.micros;
    if (canonical) value.Normalize(months, days, micros);
    return encode_integer(encode_integer(encode_integer(out, months), days), micros);
  } else {
    return encode_string(out, {value.GetData(), value.GetSize()});
  }
}

/// Reads a value that is not NULL or a string, and moves `in` past it.
template <class T>
T decode_scalar(const char*& in) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(decode_integer(in));
  } else if constexpr (std::is_same_v<T, duckdb::hugeint_t>) {
    return to_hugeint(static_cast<Int128>(decode_wide_integer(in)));
  } else if constexpr (std::is_same_v<T, duckdb::uhugeint_t>) {
    const UInt128 bits = decode_wide_integer(in);
    return {static_cast<std::uint64_t>(bits >> 64), static_cast<std::uint64_t>(bits)};
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kSign = FloatBits<T>{1} << (8 * sizeof(T) - 1);
    const auto bits = swap_bytes(load<FloatBits<T>>(in + 1));
    in += 1 + sizeof(T);
    return std::bit_cast<T>((bits & kSign) != 0 ? bits ^ kSign : ~bits);
  } else {
    duckdb::interval_t value{};
    value.months = static_cast<std::int32_t>(decode_integer(in));
    value.days = static_cast<std::int32_t>(decode_integer(in));
    value.micros = decode_integer(in);
    return value;
  }
}

}  // namespace deltaic
