#include "connectors/avro/avro_format.hpp"

#include <duckdb/common/type_visitor.hpp>

#include "connectors/avro/avro_reader.hpp"
#include "connectors/formats/formatter.hpp"
#include "store/catalog/column_types.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kMostParts = 20'000;

void expect_end(const AvroReader& in) {
  if (!in.rest().empty())
    throw BadRecord("it is longer than its Avro schema says, so it was written with another");
}

/// The name that Kafka Connect has for a logical type, or empty.
std::string connect_name_for(const AvroType& type) {
  const std::string unit = type.measure == 1 ? "Nano" : type.measure == 1000 ? "Micro" : "";
  switch (type.logical) {
    case AvroType::Logical::kDecimal:
      return "org.apache.kafka.connect.data.Decimal";
    case AvroType::Logical::kDate:
      return "io.debezium.time.Date";
    case AvroType::Logical::kTime:
      return "io.debezium.time." + unit + "Time";
    case AvroType::Logical::kInstant:
    case AvroType::Logical::kLocalTime:
      return "io.debezium.time." + unit + "Timestamp";
    default:
      return type.logical == AvroType::Logical::kUuid && type.kind == AvroType::Kind::kString
                 ? "io.debezium.data.Uuid"
                 : "";
  }
}

/// The members of the schema that Connect's JSON would have. Its Avro converters keep what Avro cannot say in
/// attributes named `connect.*`.
void describe_for_connect(const AvroType& whole, std::string& out) {
  constexpr std::array<std::string_view, 14> kTypes{"",       "boolean", "int32",  "int64",  "float",
                                                    "double", "bytes",   "string", "struct", "string",
                                                    "array",  "map",     "bytes",  "map"};
  static const auto& none = *new JsonValue;
  const AvroType& type = whole.without_null();
  const JsonValue& own = type.description != nullptr ? *type.description : none;
  if (whole.sql_type.IsJSONType()) {
    out += R"("type":"map")";
    return;
  }
  append_json_string(own["connect.type"].is_string() ? own["connect.type"].text
                                                     : kTypes.at(static_cast<std::size_t>(type.kind)),
                     out += "\"type\":");
  const std::string name =
      own["connect.name"].is_string() ? own["connect.name"].text : connect_name_for(type);
  if (!name.empty()) append_json_string(name, out += ",\"name\":");
  if (!own["connect.default"].is_null()) own["connect.default"].append_text(out += ",\"default\":");
  if (!own["connect.parameters"].is_null()) {
    own["connect.parameters"].append_text(out += ",\"parameters\":");
  } else if (type.logical == AvroType::Logical::kDecimal) {
    own["precision"].append_text(out += R"(,"parameters":{"scale":)" + std::to_string(type.measure) +
                                        R"(,"connect.decimal.precision":)");
    out += '}';
  }
  if (type.kind != AvroType::Kind::kRecord && type.kind != AvroType::Kind::kArray) return;
  const bool is_record = type.kind == AvroType::Kind::kRecord;
  out += is_record ? ",\"fields\":[" : ",\"items\":";
  for (std::size_t i = 0; i < type.parts.size(); ++i) {
    append_json_string(type.parts[i].name, out += i == 0 ? "{\"field\":" : ",{\"field\":");
    const duckdb::LogicalType& there = is_record ? duckdb::StructType::GetChildType(type.sql_type, i)
                                                 : duckdb::ListType::GetChildType(type.sql_type);
    if (there == type.parts[i].type->sql_type) describe_for_connect(*type.parts[i].type, out += ',');
    out += '}';
  }
  if (is_record) out += ']';
}

}  // namespace

AvroFormat::AvroFormat(std::span<const std::string> texts) : schema_(texts) {
  const AvroType& root = type().without_null();
  if (root.kind != AvroType::Kind::kRecord) {
    columns_.push_back({"value", type().sql_type});
    return;
  }
  std::size_t weight = 0;
  for (const AvroType::Field& field : root.parts) {
    if ((weight += field.type->weight) > kMostParts)
      throw BadRecord("its Avro schema has more than " + std::to_string(kMostParts) + " parts");
    store::Column& column = columns_.emplace_back(field.name, field.type->sql_type);
    // A part without a type is stored as text, so its value would have another form.
    if (duckdb::TypeVisitor::Contains(column.type, duckdb::LogicalTypeId::SQLNULL)) continue;
    const duckdb::Value value = avro_default(*field.type, (*field.description)["default"]);
    if (!value.IsNull()) column.backfill = store::encode_value(value);
  }
}

void AvroFormat::walk(std::string_view record, RowTarget& rows) const {
  const AvroType& root = type().without_null();
  std::vector<store::Column> renamed = root.has_alias ? columns_ : std::vector<store::Column>();
  for (std::size_t i = 0; i < renamed.size(); ++i) {
    store::Column& column = renamed[i];
    const bool is_field = root.kind == AvroType::Kind::kRecord;
    for (std::size_t alias = 0; is_field && alias < root.parts[i].aliases.size(); ++alias) {
      if (!rows.has_column(column.name) && rows.has_column(root.parts[i].aliases[alias]))
        column.name = root.parts[i].aliases[alias];
    }
    const AvroType& own = is_field ? *root.parts[i].type : type();
    if (own.has_alias && rows.has_column(column.name))
      column.type = with_former_names(own, column.type, rows.column_type(column.name));
  }
  const std::vector<store::Column>& columns = renamed.empty() ? columns_ : renamed;
  rows.declare(columns);
  walk_fields(record, columns, rows.begin_row(false));
  rows.end_row();
}

void AvroFormat::walk_fields(std::string_view record, const std::vector<store::Column>& columns,
                             ValueTarget& row) const {
  AvroReader in(record);
  const AvroType& root = type().without_null();
  if (root.kind != AvroType::Kind::kRecord) {
    in.show(type(), row.field(columns[0].name), columns[0].type);
    return expect_end(in);
  }
  if (&root != &type()) {
    const auto branch = static_cast<std::uint64_t>(in.number());
    if (branch >= type().parts.size() || type().parts[branch].type != &root)
      throw BadRecord("it is null, and no record");
  }
  for (std::size_t i = 0; i < root.parts.size(); ++i)
    in.show(*root.parts[i].type, row.field(columns[i].name), columns[i].type);
  expect_end(in);
}

void AvroFormat::walk_key(std::string_view key, std::string_view only_column, ValueTarget& row) const {
  const bool is_record = type().without_null().kind == AvroType::Kind::kRecord;
  if (!is_record && only_column.empty())
    throw BadRecord("its key is one value, but the source's has several columns");
  walk_fields(key, is_record ? columns_ : std::vector<store::Column>{{std::string(only_column)}}, row);
}

std::string AvroFormat::as_text(std::string_view key) const {
  AvroReader in(key);
  JsonValue value;
  in.show(type(), value);
  expect_end(in);
  if (value.form == JsonValue::Form::kScalar) return value.text;
  std::string json;
  value.append_text(json);
  return json;
}

std::string AvroFormat::as_connect_json(std::string_view message) const {
  std::call_once(describing_, [&] { describe_for_connect(type(), connect_schema_); });
  AvroReader in(message, AvroReader::Values::kPlain);
  JsonValue payload;
  in.show(type(), payload);
  expect_end(in);
  std::string json = "{\"schema\":{" + connect_schema_ + "},\"payload\":";
  payload.append_text(json);
  return json += '}';
}

}  // namespace deltaic::connectors
