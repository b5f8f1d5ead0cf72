#include "zset/encoding.hpp"

#include <duckdb/common/type_visitor.hpp>

#include "zset/scalar_encoding.hpp"

namespace deltaic {
namespace {

using duckdb::PhysicalType;
using Column = duckdb::RecursiveUnifiedVectorFormat;

/// The most bytes that a value of a type of fixed width takes, or zero for other types.
std::size_t fixed_bound(PhysicalType type) {
  if (!duckdb::TypeIsConstantSize(type)) return 0;
  return type == PhysicalType::INTERVAL ? 3 * (1 + sizeof(std::int64_t)) : 1 + duckdb::GetTypeIdSize(type);
}

/// Calls `visit` with each child column and row that make up a nested value.
template <class Visit>
void for_each_child(const Column& column, duckdb::idx_t at, Visit visit) {
  const PhysicalType type = column.logical_type.InternalType();
  if (type == PhysicalType::STRUCT) {
    for (const Column& field : column.children) visit(field, at);
    return;
  }
  duckdb::list_entry_t elements{};
  if (type == PhysicalType::LIST) {
    elements = reinterpret_cast<const duckdb::list_entry_t*>(column.unified.data)[at];
  } else {
    elements.length = duckdb::ArrayType::GetSize(column.logical_type);
    elements.offset = at * elements.length;
  }
  for (duckdb::idx_t i = 0; i < elements.length; ++i) visit(column.children[0], elements.offset + i);
}

std::size_t value_bound(const Column& column, duckdb::idx_t row) {
  const duckdb::idx_t at = column.unified.sel->get_index(row);
  if (!column.unified.validity.RowIsValid(at)) return 1;
  const PhysicalType type = column.logical_type.InternalType();
  if (type == PhysicalType::VARCHAR) {
    return 2 + 2 * reinterpret_cast<const duckdb::string_t*>(column.unified.data)[at].GetSize();
  }
  if (const std::size_t bound = fixed_bound(type)) return bound;
  std::size_t bound = 2;
  for_each_child(column, at, [&](const Column& child, duckdb::idx_t i) { bound += value_bound(child, i); });
  return bound;
}

bool is_nested(PhysicalType type) {
  return type == PhysicalType::STRUCT || type == PhysicalType::LIST || type == PhysicalType::ARRAY;
}

char* encode_value(char* out, const Column& column, duckdb::idx_t row, bool canonical,
                   std::uint8_t null_tag) {
  const duckdb::idx_t at = column.unified.sel->get_index(row);
  if (!column.unified.validity.RowIsValid(at)) return put(out, null_tag);
  const PhysicalType type = column.logical_type.InternalType();
  if (!is_nested(type)) {
    return with_scalar_type(type, [&]<class T>(T) {
      return encode_scalar(out, reinterpret_cast<const T*>(column.unified.data)[at], canonical);
    });
  }
  out = put(out, tag::kValue);
  for_each_child(column, at, [&](const Column& child, duckdb::idx_t i) {
    out = encode_value(out, child, i, canonical, tag::kNull);
  });
  if (type == PhysicalType::LIST) *out++ = 0;
  return out;
}

void encode_column(char** ends, std::size_t count, const Column& column, const Field& field) {
  const std::uint8_t null_tag = field.nulls_first != field.descending ? tag::kNullFirst : tag::kNull;
  const bool canonical = field.canonical;
  if (is_nested(column.logical_type.InternalType())) {
    for (std::size_t i = 0; i < count; ++i) ends[i] = encode_value(ends[i], column, i, canonical, null_tag);
    return;
  }
  with_scalar_type(column.logical_type.InternalType(), [&]<class T>(T) {
    // Locals, because a write through `char*` would make the compiler load members again.
    const auto* values = reinterpret_cast<const T*>(column.unified.data);
    const duckdb::sel_t* selection = column.unified.sel->data();
    const duckdb::validity_t* validity = column.unified.validity.GetData();
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t at = selection != nullptr ? selection[i] : i;
      const bool valid = validity == nullptr || (validity[at / 64] >> (at % 64) & 1) != 0;
      ends[i] = valid ? encode_scalar(ends[i], values[at], canonical) : put(ends[i], null_tag);
    }
  });
}

}  // namespace

std::vector<Field> exact_fields(std::size_t count) {
  std::vector<Field> fields;
  fields.reserve(count);
  for (std::size_t column = 0; column < count; ++column) fields.push_back(Field::exact(column));
  return fields;
}

bool equal_means_identical(const duckdb::LogicalType& type) {
  return !duckdb::TypeVisitor::Contains(type, [](const duckdb::LogicalType& part) {
    const PhysicalType held = part.InternalType();
    return held == PhysicalType::FLOAT || held == PhysicalType::DOUBLE || held == PhysicalType::INTERVAL;
  });
}

RowEncoder::RowEncoder(std::vector<Field> fields, std::size_t key_fields)
    : fields_(std::move(fields)), key_fields_(key_fields) {}

void RowEncoder::reserve(std::size_t count) {
  std::size_t fixed = sizeof(std::uint64_t);  // Integers are written a whole word at a time.
  bounds_.clear();
  for (const Column& column : columns_) {
    const std::size_t bound = fixed_bound(column.logical_type.InternalType());
    fixed += bound;
    if (bound > 0) continue;
    bounds_.resize(count);
    for (std::size_t i = 0; i < count; ++i) bounds_[i] += value_bound(column, i);
  }
  std::size_t total = kDecodePadding + fixed * count;
  for (const std::size_t bound : bounds_) total += bound;
  if (total > capacity_) {
    capacity_ = total + total / 4;
    buffer_ = std::make_unique<char[]>(capacity_);
  }
  starts_.resize(count);
  char* next = buffer_.get();
  for (std::size_t i = 0; i < count; ++i) {
    starts_[i] = next;
    next += fixed + (bounds_.empty() ? 0 : bounds_[i]);
  }
}

void RowEncoder::encode(const duckdb::DataChunk& rows) {
  const std::size_t count = rows.size();
  columns_.clear();
  columns_.resize(fields_.size());
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    duckdb::Vector::RecursiveToUnifiedFormat(rows.data[fields_[f].column], columns_[f]);
  }
  reserve(count);
  ends_ = starts_;
  if (key_fields_ == 0) key_ends_ = starts_;
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    if (fields_[f].descending) field_starts_ = ends_;
    encode_column(ends_.data(), count, columns_[f], fields_[f]);
    for (std::size_t i = 0; fields_[f].descending && i < count; ++i) {
      for (char* byte = field_starts_[i]; byte < ends_[i]; ++byte) *byte = static_cast<char>(~*byte);
    }
    if (f + 1 == key_fields_) key_ends_ = ends_;
  }
}

}  // namespace deltaic
