#pragma once

#include <string>
#include <string_view>

#include "zset/encoding.hpp"

namespace deltaic::store {

/// Whether `to` differs from `from`, and holds each of its values exactly.
bool widens(const duckdb::LogicalType& from, const duckdb::LogicalType& to);

/// One value in the row encoding, and back. No bytes are NULL.
std::string encode_value(const duckdb::Value& value, Field field = {});
duckdb::Value decode_value(std::string_view bytes, const duckdb::LogicalType& type);

struct Column;
/// Gives a column another type, in which its rows are then read.
void retype(Column& column, const duckdb::LogicalType& type);

/// Bytes that DuckDB keeps readable from release to release.
std::string serialize_type(const duckdb::LogicalType& type);
duckdb::LogicalType deserialize_type(std::string_view bytes);

}  // namespace deltaic::store
