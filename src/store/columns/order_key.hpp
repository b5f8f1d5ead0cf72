// 64 bits that stand for a value's place in its type's order. A greater value never has a lesser key, but two
// values may share one. So keys can show that a value is outside a range, and never that it is inside.
#pragma once

#include <bit>
#include <cmath>

#include "zset/batch.hpp"

namespace deltaic::store {

/// With both ends. It starts empty.
struct KeyRange {
  std::uint64_t least = UINT64_MAX;
  std::uint64_t greatest = 0;

  void add(std::uint64_t key) { *this = {std::min(least, key), std::max(greatest, key)}; }
  KeyRange within(const KeyRange& other) const {
    return {std::max(least, other.least), std::min(greatest, other.greatest)};
  }
  bool empty() const { return least > greatest; }
  bool operator==(const KeyRange&) const = default;
};

inline constexpr std::uint64_t kTopBit = std::uint64_t{1} << 63;

template <std::integral Integer>
std::uint64_t order_key(Integer value) {
  return static_cast<std::uint64_t>(value) ^ (std::is_signed_v<Integer> ? kTopBit : 0);
}

/// As in SQL, the two zeros are equal and NaN is the greatest.
inline std::uint64_t order_key(double value) {
  if (std::isnan(value)) return UINT64_MAX;
  const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);
  return bits < kTopBit ? bits + kTopBit : ~bits;
}

/// Small numbers count by their low bits, and the others, such as UUIDs, by their high ones.
inline std::uint64_t order_key(const duckdb::hugeint_t& value) {
  constexpr std::int64_t kSmall = std::int64_t{1} << 62;
  const auto low = static_cast<std::int64_t>(value.lower);
  if (value.upper == low >> 63 && low > -kSmall && low < kSmall) return order_key(low);
  return order_key((value.upper < 0 ? -kSmall : kSmall) + (value.upper >> 2));
}

inline std::uint64_t order_key(const duckdb::uhugeint_t& value) {
  return value.upper == 0 ? value.lower : UINT64_MAX;
}

inline std::uint64_t order_key(const duckdb::interval_t& /*value*/) { return 0; }

inline std::uint64_t order_key(const duckdb::string_t& text) {
  std::uint64_t start = 0;
  std::memcpy(&start, text.GetData(), std::min<std::size_t>(text.GetSize(), sizeof start));
  return __builtin_bswap64(start);
}

/// Whether SQL orders the type as the values that hold it are ordered. Otherwise its keys tell nothing.
inline bool has_order_keys(const duckdb::LogicalType& type) {
  using enum duckdb::LogicalTypeId;
  constexpr std::array kOthers{BOOLEAN,       DATE,         TIME,         TIMESTAMP, TIMESTAMP_TZ,
                               TIMESTAMP_SEC, TIMESTAMP_MS, TIMESTAMP_NS, UUID};
  if (type.id() == VARCHAR) return duckdb::StringType::GetCollation(type).empty();
  return type.IsNumeric() || std::ranges::count(kOthers, type.id()) > 0;
}

/// Calls `visit` with a value of what holds a type in a vector, if that has a fixed size, and says whether it
/// has.
template <class Visit>
bool with_fixed_size(const duckdb::LogicalType& type, Visit visit) {
  using enum duckdb::PhysicalType;
  const auto is = [&](duckdb::PhysicalType physical, auto value) {
    if (type.InternalType() == physical) visit(value);
    return type.InternalType() == physical;
  };
  return is(BOOL, std::uint8_t{}) || is(UINT8, std::uint8_t{}) || is(UINT16, std::uint16_t{}) ||
         is(UINT32, std::uint32_t{}) || is(UINT64, std::uint64_t{}) || is(INT8, std::int8_t{}) ||
         is(INT16, std::int16_t{}) || is(INT32, std::int32_t{}) || is(INT64, std::int64_t{}) ||
         is(FLOAT, float{}) || is(DOUBLE, double{}) || is(INT128, duckdb::hugeint_t{}) ||
         is(UINT128, duckdb::uhugeint_t{}) || is(INTERVAL, duckdb::interval_t{});
}

}  // namespace deltaic::store
