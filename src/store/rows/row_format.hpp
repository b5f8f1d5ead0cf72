#pragma once

#include <span>
#include "store/catalog/object.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

/// How the rows of one object are written to be sorted by value: any key first, and every value exactly.
class RowFormat {
 public:
  explicit RowFormat(const Definition& definition);

  bool has_key() const { return key_fields_ > 0; }
  RowEncoder encoder() const { return RowEncoder(fields_, key_fields_); }
  /// The key, and the row, that some bytes start with.
  std::string_view key_of(std::string_view bytes) const { return first_fields(bytes, key_fields_); }
  std::string_view row_of(std::string_view bytes) const { return first_fields(bytes, fields_.size()); }
  /// The bytes of one column in a row.
  std::string_view value_of(std::string_view row, std::size_t column) const;

  /// Decodes one row at each position into the `columns` of `out`, which is reset. Columns ascend. Each
  /// position is left at the end of its row.
  void decode(std::span<const char*> positions, std::span<const std::size_t> columns,
              duckdb::DataChunk& out) const;
  /// The key, or else the row, for a message: `id = 7, kind = 'a'`.
  std::string describe(std::string_view row) const;

 private:
  std::string_view first_fields(std::string_view bytes, std::size_t count) const;

  std::vector<std::string> names_;
  Types types_;
  std::vector<Field> fields_;
  std::size_t key_fields_ = 0;
};

/// Names and values for a message: `id = 7, kind = 'a'`.
std::string describe_values(std::span<const std::string> names,
                            const std::function<duckdb::Value(std::size_t)>& value);

}  // namespace deltaic::store
