#pragma once

#include "wire/protocol/types.hpp"

namespace deltaic::wire {

/// Writes the values of one vector as PostgreSQL would write those of a type.
class ColumnEncoder {
 public:
  /// The values are cast if `type` is not their own. The context supplies the time zone.
  ColumnEncoder(duckdb::ClientContext& context, duckdb::Vector& values, std::size_t size, WireType type,
                bool is_binary);

  bool is_null(std::size_t row) const { return duckdb::FlatVector::IsNull(values_, row); }
  /// Of a row that is not NULL.
  void append(std::size_t row, std::string& out) const;
  /// With its length before it, which is -1 for NULL.
  void append_sized(std::size_t row, std::string& out) const;

 private:
  template <class T>
  const T& at(std::size_t row) const {
    return duckdb::FlatVector::GetData<T>(values_)[row];
  }
  std::string_view text_at(std::size_t row) const;
  void append_text(std::size_t row, std::string& out) const;
  void append_binary(std::size_t row, std::string& out) const;
  void append_text_array(std::size_t row, std::string& out) const;
  void append_binary_array(std::size_t row, std::string& out) const;

  WireType type_;
  bool is_binary_;
  duckdb::Vector values_;
  /// Of instants as text: the same in the time zone.
  std::optional<duckdb::Vector> local_times_;
  std::unique_ptr<ColumnEncoder> elements_;
};

}  // namespace deltaic::wire
