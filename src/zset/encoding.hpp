// Rows as bytes. One encoding serves for stored rows, keys and sort orders: comparing two encodings with
// memcmp orders them as SQL does, and no encoding is a prefix of another.
//
// A row is its values one after another. Each starts with a tag byte:
//
//   NULL       FF (00 for a sort field whose NULLs come before its smallest value)
//   integer    11..ED for 0..220; EE..FD, then 1..16 big-endian bytes; 10..01, then the low 1..16 bytes of a
//              negative number. The width of the type plays no part. Booleans, decimals, dates, times, enums
//              and UUIDs are the integers that hold them.
//   float      80, then the bits, big-endian, with the sign bit flipped, or all bits for a negative number
//   interval   months, days and microseconds, as three integers
//   string     80, the bytes with 00 written as 01 01 and 01 as 01 02, then 00
//   list       80, the elements, then 00
//   struct     80, then the fields; the same for arrays and unions
//
// A descending field is written with every bit inverted.
#pragma once

#include <string_view>
#include <vector>

#include "zset/batch.hpp"

namespace deltaic {

/// Decoding may read, but does not use, this many bytes past the end of a row.
inline constexpr std::size_t kDecodePadding = 16;

/// How one column is written.
struct Field {
  std::size_t column = 0;
  /// Values that SQL holds equal (0.0 and -0.0, all NaNs, 30 days and a month) get the same bytes. Otherwise
  /// values come back bit for bit.
  bool canonical = false;
  bool descending = false;
  bool nulls_first = false;

  static Field exact(std::size_t column) { return {column}; }
  static Field key(std::size_t column) { return {column, true}; }
};

/// Exact fields for the first `count` columns.
std::vector<Field> exact_fields(std::size_t count);

/// Whether a canonical encoding of this type is also an exact one.
bool equal_means_identical(const duckdb::LogicalType& type);

/// Encodes one batch of rows at a time. Use one for each thread.
class RowEncoder {
 public:
  /// The first `key_fields` of `fields` are the key.
  explicit RowEncoder(std::vector<Field> fields, std::size_t key_fields = 0);

  void encode(const duckdb::DataChunk& rows);

  /// Views of the last batch, valid until the next. They are followed by `kDecodePadding` readable bytes.
  std::string_view row(std::size_t i) const { return {starts_[i], ends_[i]}; }
  std::string_view key(std::size_t i) const { return {starts_[i], key_ends_[i]}; }

 private:
  void reserve(std::size_t count);

  std::vector<Field> fields_;
  std::size_t key_fields_;
  std::vector<duckdb::RecursiveUnifiedVectorFormat> columns_;
  std::vector<std::size_t> bounds_;
  std::unique_ptr<char[]> buffer_;
  std::size_t capacity_ = 0;
  std::vector<char*> starts_;
  std::vector<char*> key_ends_;
  std::vector<char*> ends_;
  std::vector<char*> field_starts_;
};

/// Decodes the ascending, NULLs-last value at each of `count` positions into `out`, a flat vector that is
/// fresh or reset, and moves each position past its value. Strings may point into the encoded bytes.
void decode_column(const char** positions, std::size_t count, duckdb::Vector& out);

/// Moves each position past one value.
void skip_column(const char** positions, std::size_t count, const duckdb::LogicalType& type,
                 bool descending = false);

/// The end of the value that starts at `position`.
const char* skip_value(const char* position, const duckdb::LogicalType& type, bool descending = false);

}  // namespace deltaic
