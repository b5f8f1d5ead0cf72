#include "store/catalog/column_types.hpp"

#include <duckdb/common/serializer/binary_deserializer.hpp>
#include <duckdb/common/serializer/binary_serializer.hpp>
#include <duckdb/common/serializer/memory_stream.hpp>
#include <duckdb/common/vector/flat_vector.hpp>

#include "store/catalog/object.hpp"

namespace deltaic::store {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

/// The bits of an integer type, without its sign.
std::size_t magnitude_bits(const LogicalType& type) {
  return 8 * duckdb::GetTypeIdSize(type.InternalType()) - (type.IsUnsigned() ? 0 : 1);
}

bool fits_decimal(const LogicalType& from, const LogicalType& to) {
  std::uint8_t width = 0;
  std::uint8_t scale = 0;
  if (!from.GetDecimalProperties(width, scale)) return false;
  const int to_scale = duckdb::DecimalType::GetScale(to);
  return to_scale >= scale && duckdb::DecimalType::GetWidth(to) - to_scale >= width - scale;
}

}  // namespace

bool widens(const LogicalType& from, const LogicalType& to) {
  if (from == to) return false;
  if (from.id() == LogicalTypeId::FLOAT) return to.id() == LogicalTypeId::DOUBLE;
  if (from.id() == LogicalTypeId::DECIMAL) return to.id() == LogicalTypeId::DECIMAL && fits_decimal(from, to);
  if (from.id() == LogicalTypeId::ENUM) return to == LogicalType::VARCHAR;
  if (!from.IsIntegral()) return false;
  const std::size_t bits = magnitude_bits(from);
  if (to.IsIntegral()) return (from.IsUnsigned() || !to.IsUnsigned()) && bits <= magnitude_bits(to);
  if (to.id() == LogicalTypeId::DECIMAL) return bits <= 64 && fits_decimal(from, to);
  if (to.id() == LogicalTypeId::FLOAT) return bits <= std::numeric_limits<float>::digits;
  return to.id() == LogicalTypeId::DOUBLE && bits <= std::numeric_limits<double>::digits;
}

std::string encode_value(const duckdb::Value& value, Field field) {
  if (value.IsNull()) return {};
  duckdb::DataChunk row;
  row.data.emplace_back(value, duckdb::count_t(1));
  RowEncoder encoder({field});
  encoder.encode(row);
  return std::string(encoder.row(0));
}

duckdb::Value decode_value(std::string_view bytes, const LogicalType& type) {
  if (bytes.empty()) return duckdb::Value(type);
  const std::string padded = std::string(bytes) + std::string(kDecodePadding, '\0');
  const char* position = padded.data();
  duckdb::Vector vector(type, 1);
  decode_column(&position, 1, vector);
  duckdb::FlatVector::SetSize(vector, 1);
  return vector.GetValue(0);
}

void retype(Column& column, const LogicalType& type) {
  column.backfill = encode_value(decode_value(column.backfill, column.type).DefaultCastAs(type));
  column.type = type;
}

std::string serialize_type(const LogicalType& type) {
  duckdb::MemoryStream stream;
  duckdb::SerializationOptions options;
  options.storage_compatibility = duckdb::StorageCompatibility::FromString("v2.0.0");
  duckdb::BinarySerializer::Serialize(type, stream, options);
  return {duckdb::const_char_ptr_cast(stream.GetData()), stream.GetPosition()};
}

LogicalType deserialize_type(std::string_view bytes) {
  std::string copy(bytes);
  duckdb::MemoryStream stream(duckdb::data_ptr_cast(copy.data()), copy.size());
  duckdb::BinaryDeserializer deserializer(stream);
  deserializer.Begin();
  LogicalType type = LogicalType::Deserialize(deserializer);
  deserializer.End();
  return type;
}

}  // namespace deltaic::store
