#include "connectors/avro/avro_writer.hpp"

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "base/varint.hpp"
#include "connectors/formats/spelling.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

/// The nearest type that Avro has. What it lacks is text.
LogicalType as_written(const LogicalType& type) {
  switch (type.id()) {
    using enum LogicalTypeId;
    case TINYINT:
    case UTINYINT:
    case SMALLINT:
    case USMALLINT:
      return LogicalType::INTEGER;
    case UINTEGER:
      return LogicalType::BIGINT;
    case UBIGINT:
    case HUGEINT:
    case UHUGEINT:
      return LogicalType::DECIMAL(kDecimalDigits, 0);
    case TIMESTAMP_SEC:
    case TIMESTAMP_MS:
      return LogicalType::TIMESTAMP;
    case BOOLEAN:
    case INTEGER:
    case BIGINT:
    case FLOAT:
    case DOUBLE:
    case DECIMAL:
    case BLOB:
    case UUID:
    case DATE:
    case TIME:
    case TIMESTAMP:
    case TIMESTAMP_NS:
    case TIMESTAMP_TZ:
      return type;
    case ARRAY:
      return LogicalType::LIST(as_written(duckdb::ArrayType::GetChildType(type)));
    case LIST:
      return LogicalType::LIST(as_written(duckdb::ListType::GetChildType(type)));
    case MAP:
      return LogicalType::MAP(as_written(duckdb::MapType::KeyType(type)),
                              as_written(duckdb::MapType::ValueType(type)));
    case STRUCT: {
      auto fields = duckdb::StructType::GetChildTypes(type);
      for (auto& field : fields) field.second = as_written(field.second);
      return LogicalType::STRUCT(std::move(fields));
    }
    default:
      return LogicalType::VARCHAR;
  }
}

/// Any other map is a list of its entries.
bool is_avro_map(const LogicalType& type) {
  return type.id() == LogicalTypeId::MAP && duckdb::MapType::KeyType(type) == LogicalType::VARCHAR;
}

std::string describe_record(const std::string& record, const std::vector<std::string>& names,
                            const Types& types);

/// A record is named by the path to it.
std::string describe_type(const std::string& path, const LogicalType& type) {
  const auto nullable = [&](const LogicalType& part) {
    return "[\"null\"," + describe_type(path, part) + "]";
  };
  const auto logical = [](const std::string& base, const std::string& name, const std::string& more = "") {
    return R"({"type":")" + base + R"(","logicalType":")" + name + '"' + more + '}';
  };
  if (is_avro_map(type))
    return R"({"type":"map","values":)" + nullable(duckdb::MapType::ValueType(type)) + '}';
  switch (type.id()) {
    using enum LogicalTypeId;
    case BOOLEAN:
      return "\"boolean\"";
    case INTEGER:
      return "\"int\"";
    case BIGINT:
      return "\"long\"";
    case FLOAT:
      return "\"float\"";
    case DOUBLE:
      return "\"double\"";
    case BLOB:
      return "\"bytes\"";
    case DECIMAL:
      return logical("bytes", "decimal",
                     ",\"precision\":" + std::to_string(duckdb::DecimalType::GetWidth(type)) +
                         ",\"scale\":" + std::to_string(duckdb::DecimalType::GetScale(type)));
    case UUID:
      return logical("string", "uuid");
    case DATE:
      return logical("int", "date");
    case TIME:
      return logical("long", "time-micros");
    case TIMESTAMP:
      return logical("long", "local-timestamp-micros");
    case TIMESTAMP_NS:
      return logical("long", "local-timestamp-nanos");
    case TIMESTAMP_TZ:
      return logical("long", "timestamp-micros");
    case LIST:
    case MAP:
      return R"({"type":"array","items":)" + nullable(duckdb::ListType::GetChildType(type)) + '}';
    case STRUCT: {
      std::vector<std::string> names;
      Types types;
      for (const auto& [name, field] : duckdb::StructType::GetChildTypes(type)) {
        names.push_back(name.GetIdentifierName());
        types.push_back(field);
      }
      return describe_record(path, names, types);
    }
    default:
      return "\"string\"";
  }
}

std::string describe_record(const std::string& record, const std::vector<std::string>& names,
                            const Types& types) {
  const auto is_legal = [](char c) { return duckdb::StringUtil::CharacterIsAlphaNumeric(c) || c == '_'; };
  std::string fields;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    if (name.empty() || duckdb::StringUtil::CharacterIsDigit(name[0]) || !std::ranges::all_of(name, is_legal))
      throw InputError("'" + name +
                       "' is no name for Avro, which takes letters, digits and _; rename it with AS");
    fields += (i == 0 ? R"({"name":")" : R"(,{"name":")") + name + R"(","type":["null",)" +
              describe_type(record + "." + name + ".Value", as_written(types[i])) + R"(],"default":null})";
  }
  return R"({"type":"record","name":")" + record + R"(","fields":[)" + fields + "]}";
}

template <class T>
T stored_at(const duckdb::Vector& flat, std::size_t row) {
  return duckdb::FlatVector::GetDataUnsafe<T>(flat)[row];
}

/// In as few bytes as hold it with its sign, the highest first.
void append_decimal(const duckdb::Vector& flat, std::size_t row, std::string& out) {
  Int128 value = 0;
  switch (flat.GetType().InternalType()) {
    case duckdb::PhysicalType::INT16:
      value = stored_at<std::int16_t>(flat, row);
      break;
    case duckdb::PhysicalType::INT32:
      value = stored_at<std::int32_t>(flat, row);
      break;
    case duckdb::PhysicalType::INT64:
      value = stored_at<std::int64_t>(flat, row);
      break;
    default:
      value = Int128{stored_at<duckdb::hugeint_t>(flat, row).upper} << 64 |
              stored_at<duckdb::hugeint_t>(flat, row).lower;
  }
  int size = 1;
  while (value >> (8 * size - 1) != 0 && value >> (8 * size - 1) != -1) ++size;
  append_avro_number(size, out);
  while (size-- > 0) out += static_cast<char>(value >> 8 * size);
}

void append_nullable(const duckdb::Vector& flat, std::size_t row, std::string& out);

void append_items(const duckdb::Vector& flat, std::size_t row, std::string& out) {
  const auto list = stored_at<duckdb::list_entry_t>(flat, row);
  const duckdb::Vector& items = duckdb::ListVector::GetChild(flat);
  if (list.length > 0) append_avro_number(static_cast<std::int64_t>(list.length), out);
  for (std::size_t i = list.offset; i < list.offset + list.length; ++i) {
    if (!is_avro_map(flat.GetType())) {
      append_nullable(items, i, out);
      continue;
    }
    append_avro_bytes(text_at(duckdb::StructVector::GetEntries(items)[0], i), out);
    append_nullable(duckdb::StructVector::GetEntries(items)[1], i, out);
  }
  append_avro_number(0, out);
}

void append_nullable(const duckdb::Vector& flat, std::size_t row, std::string& out) {
  const auto append_as_it_is = [&](auto value) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const bool is_null = duckdb::FlatVector::IsNull(flat, row);
  append_avro_number(is_null ? 0 : 1, out);
  if (is_null) return;
  switch (flat.GetType().id()) {
    using enum LogicalTypeId;
    case BOOLEAN:
      return append_as_it_is(stored_at<bool>(flat, row));
    case INTEGER:
    case DATE:
      return append_avro_number(stored_at<std::int32_t>(flat, row), out);
    case FLOAT:
      return append_as_it_is(stored_at<float>(flat, row));
    case DOUBLE:
      return append_as_it_is(stored_at<double>(flat, row));
    case DECIMAL:
      return append_decimal(flat, row, out);
    case UUID:
      return append_avro_bytes(duckdb::UUID::ToString(stored_at<duckdb::hugeint_t>(flat, row)), out);
    case VARCHAR:
    case BLOB:
      return append_avro_bytes(text_at(flat, row), out);
    case LIST:
    case MAP:
      return append_items(flat, row, out);
    case STRUCT:
      for (const duckdb::Vector& field : duckdb::StructVector::GetEntries(flat))
        append_nullable(field, row, out);
      return;
    default:
      return append_avro_number(stored_at<std::int64_t>(flat, row), out);
  }
}

}  // namespace

void append_avro_number(std::int64_t value, std::string& out) {
  std::uint64_t rest = zigzag(value);
  for (; rest >= 0x80; rest >>= 7) out += static_cast<char>(rest | 0x80);
  out += static_cast<char>(rest);
}

void append_avro_bytes(std::string_view bytes, std::string& out) {
  append_avro_number(static_cast<std::int64_t>(bytes.size()), out);
  out += bytes;
}

std::string avro_schema_for(const std::string& record, const std::vector<std::string>& names,
                            const Types& types) {
  return describe_record("deltaic." + record, names, types);
}

AvroRows::AvroRows(duckdb::ClientContext& context, duckdb::DataChunk& rows) {
  columns_.reserve(rows.ColumnCount());
  for (duckdb::Vector& column : rows.data)
    columns_.push_back(flat_cast(context, column, as_written(column.GetType()), rows.size()));
}

void AvroRows::append(std::size_t row, std::string& out) const {
  for (const duckdb::Vector& column : columns_) append_nullable(column, row, out);
}

}  // namespace deltaic::connectors
