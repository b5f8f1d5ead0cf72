// The reading half of encoding.hpp.
#include <duckdb/common/vector/array_vector.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "zset/encoding.hpp"
#include "zset/scalar_encoding.hpp"

namespace deltaic {
namespace {

using duckdb::FlatVector;
using duckdb::PhysicalType;

/// Stands in for the children of a NULL struct or array, which DuckDB wants to be NULL as well.
constexpr char kNullValue[1 + kDecodePadding] = {static_cast<char>(tag::kNull)};

/// Moves past a NULL and marks it in `out`, or returns false.
[[gnu::always_inline]] inline bool take_null(const char*& in, duckdb::Vector& out, std::size_t row) {
  if (static_cast<std::uint8_t>(*in) != tag::kNull) [[likely]] {
    return false;
  }
  ++in;
  FlatVector::ValidityMutable(out).SetInvalid(row);
  return true;
}

duckdb::string_t decode_string(const char*& in, duckdb::Vector& out) {
  const char* text = ++in;
  while (static_cast<std::uint8_t>(*in) > 1) ++in;
  if (*in == 0) return {text, static_cast<std::uint32_t>(in++ - text)};
  std::string plain(text, in);
  for (; *in != 0; ++in) plain.push_back(*in == 1 ? static_cast<char>(*++in - 1) : *in);
  ++in;
  return duckdb::StringVector::AddStringOrBlob(out, plain.data(), plain.size());
}

template <class T>
void decode_scalars(const char** positions, std::size_t count, duckdb::Vector& out) {
  auto* values = FlatVector::GetDataMutableUnsafe<T>(out);
  for (std::size_t i = 0; i < count; ++i) {
    const char* in = positions[i];
    if (take_null(in, out, i)) {
      values[i] = T{};
    } else if constexpr (std::is_same_v<T, duckdb::string_t>) {
      values[i] = decode_string(in, out);
    } else {
      values[i] = decode_scalar<T>(in);
    }
    positions[i] = in;
  }
}

void decode_structs(const char** positions, std::size_t count, duckdb::Vector& out) {
  std::vector<bool> null(count);
  std::vector<const char*> fields(count);
  for (std::size_t i = 0; i < count; ++i) {
    null[i] = take_null(positions[i], out, i);
    if (!null[i]) ++positions[i];
  }
  for (duckdb::Vector& field : duckdb::StructVector::GetEntries(out)) {
    for (std::size_t i = 0; i < count; ++i) fields[i] = null[i] ? kNullValue : positions[i];
    decode_column(fields.data(), count, field);
    for (std::size_t i = 0; i < count; ++i) {
      if (!null[i]) positions[i] = fields[i];
    }
  }
}

void decode_lists(const char** positions, std::size_t count, duckdb::Vector& out) {
  const auto& element_type = duckdb::ListType::GetChildType(out.GetType());
  auto* lists = FlatVector::GetDataMutableUnsafe<duckdb::list_entry_t>(out);
  std::vector<const char*> elements;
  for (std::size_t i = 0; i < count; ++i) {
    const char*& in = positions[i];
    lists[i].offset = elements.size();
    if (!take_null(in, out, i)) {
      for (++in; *in != 0; in = skip_value(in, element_type)) elements.push_back(in);
      ++in;
    }
    lists[i].length = elements.size() - lists[i].offset;
  }
  duckdb::ListVector::Reserve(out, elements.size());
  duckdb::ListVector::SetListSize(out, elements.size());
  decode_column(elements.data(), elements.size(), duckdb::ListVector::GetChildMutable(out));
}

void decode_arrays(const char** positions, std::size_t count, duckdb::Vector& out) {
  const auto& element_type = duckdb::ArrayType::GetChildType(out.GetType());
  const std::size_t length = duckdb::ArrayType::GetSize(out.GetType());
  std::vector<const char*> elements(count * length, kNullValue);
  for (std::size_t i = 0; i < count; ++i) {
    const char*& in = positions[i];
    if (take_null(in, out, i)) continue;
    ++in;
    for (std::size_t e = 0; e < length; ++e, in = skip_value(in, element_type)) elements[i * length + e] = in;
  }
  decode_column(elements.data(), elements.size(), duckdb::ArrayVector::GetChildMutable(out));
}

/// `invert` is FF for a descending field, and else zero.
const char* skip_integer(const char* in, std::uint8_t invert) {
  const std::uint8_t first = static_cast<std::uint8_t>(*in++) ^ invert;
  if (first == tag::kNull || first == tag::kNullFirst) return in;
  if (first < tag::kZero) return in + (tag::kZero - first);
  return first > tag::kLargestInline ? in + (first - tag::kLargestInline) : in;
}

const char* skip(const char* in, const duckdb::LogicalType& type, std::uint8_t invert) {
  const std::uint8_t first = static_cast<std::uint8_t>(*in) ^ invert;
  if (first == tag::kNull || first == tag::kNullFirst) return in + 1;
  switch (type.InternalType()) {
    case PhysicalType::FLOAT:
      return in + 1 + sizeof(float);
    case PhysicalType::DOUBLE:
      return in + 1 + sizeof(double);
    case PhysicalType::INTERVAL:
      return skip_integer(skip_integer(skip_integer(in, invert), invert), invert);
    case PhysicalType::VARCHAR:
      while (static_cast<std::uint8_t>(*++in) != invert) continue;
      return in + 1;
    case PhysicalType::STRUCT:
      ++in;
      for (const auto& field : duckdb::StructType::GetChildTypes(type)) in = skip(in, field.second, invert);
      return in;
    case PhysicalType::ARRAY:
      ++in;
      for (std::size_t left = duckdb::ArrayType::GetSize(type); left > 0; --left) {
        in = skip(in, duckdb::ArrayType::GetChildType(type), invert);
      }
      return in;
    case PhysicalType::LIST:
      ++in;
      while (static_cast<std::uint8_t>(*in) != invert)
        in = skip(in, duckdb::ListType::GetChildType(type), invert);
      return in + 1;
    default:
      return skip_integer(in, invert);
  }
}

}  // namespace

void decode_column(const char** positions, std::size_t count, duckdb::Vector& out) {
  FlatVector::SetSize(out, count);
  const PhysicalType type = out.GetType().InternalType();
  if (type == PhysicalType::STRUCT) {
    decode_structs(positions, count, out);
  } else if (type == PhysicalType::LIST) {
    decode_lists(positions, count, out);
  } else if (type == PhysicalType::ARRAY) {
    decode_arrays(positions, count, out);
  } else {
    with_scalar_type(type, [&]<class T>(T) { decode_scalars<T>(positions, count, out); });
  }
}

void skip_column(const char** positions, std::size_t count, const duckdb::LogicalType& type,
                 bool descending) {
  const std::uint8_t invert = descending ? 0xFF : 0;
  if (duckdb::TypeIsIntegral(type.InternalType())) {
    for (std::size_t i = 0; i < count; ++i) positions[i] = skip_integer(positions[i], invert);
  } else {
    for (std::size_t i = 0; i < count; ++i) positions[i] = skip(positions[i], type, invert);
  }
}

const char* skip_value(const char* position, const duckdb::LogicalType& type, bool descending) {
  return skip(position, type, descending ? 0xFF : 0);
}

}  // namespace deltaic
