// PostgreSQL's types, and which of them a client sees for each of DuckDB's.
#pragma once

#include <span>

#include <duckdb.hpp>

namespace deltaic::wire {

using Oid = std::uint32_t;

/// One that is no array.
struct ScalarType {
  Oid oid;
  Oid array_oid;
  const char* name;
  /// As `format_type` shows it.
  const char* sql_name;
  /// In bytes, or -1 if that varies.
  std::int16_t size;
  char category;
  /// What `in`, `out`, `recv` and `send` follow in the names of its functions, by which some drivers know it.
  const char* functions;
  /// What holds its values here. Types with the same have the same text and bytes, apart from sizes.
  duckdb::LogicalTypeId held_as;
};

std::span<const ScalarType> scalar_types();

inline constexpr Oid kOidOid = 26;
inline constexpr Oid kJsonOid = 114;
inline constexpr Oid kJsonbOid = 3802;
/// Microseconds and days from DuckDB's epoch to PostgreSQL's, which is the year 2000.
inline constexpr std::int64_t kEpochMicroseconds = 946'684'800'000'000;
inline constexpr std::int32_t kEpochDays = 10'957;

struct WireType {
  const ScalarType* scalar = nullptr;
  bool is_array = false;
  /// A decimal's precision and scale, as PostgreSQL packs them.
  std::int32_t modifier = -1;

  /// One that holds every value of it exactly: `json` for what is nested, and otherwise `text` at worst.
  static WireType of(const duckdb::LogicalType& type);
  /// None for a type that is not known.
  static std::optional<WireType> with_oid(Oid oid);

  Oid oid() const { return is_array ? scalar->array_oid : scalar->oid; }
  std::int16_t size() const { return is_array ? std::int16_t{-1} : scalar->size; }
  bool is_json() const { return scalar->oid == kJsonOid || scalar->oid == kJsonbOid; }
  WireType element() const { return {scalar, false, modifier}; }
  std::string sql_name() const;
  /// For a parameter whose value is not known yet.
  duckdb::LogicalType held_as() const;
};

}  // namespace deltaic::wire
