#include "connectors/avro/avro_schema.hpp"

#include <charconv>

#include "connectors/contract/block.hpp"
#include "connectors/formats/json_walker.hpp"
#include "connectors/formats/key_names.hpp"
#include "connectors/formats/shape.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using AvroKind = AvroType::Kind;
using AvroLogical = AvroType::Logical;

constexpr std::size_t kDeepestType = 32;

/// In the order of `AvroKind`.
constexpr std::array<std::pair<std::string_view, LogicalTypeId>, 13> kAvroKinds{{
    {"null", LogicalTypeId::SQLNULL},
    {"boolean", LogicalTypeId::BOOLEAN},
    {"int", LogicalTypeId::INTEGER},
    {"long", LogicalTypeId::BIGINT},
    {"float", LogicalTypeId::FLOAT},
    {"double", LogicalTypeId::DOUBLE},
    {"bytes", LogicalTypeId::BLOB},
    {"string", LogicalTypeId::VARCHAR},
    {"record", LogicalTypeId::INVALID},
    {"enum", LogicalTypeId::VARCHAR},
    {"array", LogicalTypeId::INVALID},
    {"map", LogicalTypeId::INVALID},
    {"fixed", LogicalTypeId::BLOB},
}};

std::optional<AvroKind> kind_named(std::string_view name) {
  const auto found = std::ranges::find(kAvroKinds, name == "error" ? "record" : name,
                                       [](const auto& kind) { return kind.first; });
  return found == kAvroKinds.end() ? std::nullopt
                                   : std::optional(static_cast<AvroKind>(found - kAvroKinds.begin()));
}

void set_kind(AvroType& type, AvroKind kind) {
  type.kind = kind;
  const LogicalTypeId id = kAvroKinds.at(static_cast<std::size_t>(kind)).second;
  if (id != LogicalTypeId::INVALID) type.sql_type = id;
}

[[noreturn]] void refuse_schema(const std::string& why) { throw BadRecord("its Avro schema " + why); }

/// Negative if it is no count.
int count_in(const JsonValue& value) {
  int count = -1;
  std::from_chars(value.text.data(), value.text.data() + value.text.size(), count);
  return count;
}

void take_decimal(AvroType& type) {
  const int precision = count_in((*type.description)["precision"]);
  const int scale = std::max(count_in((*type.description)["scale"]), 0);
  if (precision < std::max(scale, 1)) return;
  type.logical = AvroLogical::kDecimal;
  type.measure = scale;
  type.sql_type = std::cmp_greater(precision, kDecimalDigits) ? LogicalType::VARCHAR
                                                              : LogicalType::DECIMAL(precision, scale);
}

void take_logical_type(AvroType& type) {
  struct Named {
    std::string_view name;
    AvroKind kind;
    AvroLogical logical;
    LogicalTypeId sql_type;
    /// Of a fixed, its size.
    int measure = 0;
  };
  constexpr int kMillisecond = 1'000'000;
  static constexpr std::array<Named, 12> kNames{{
      {"uuid", AvroKind::kString, AvroLogical::kUuid, LogicalTypeId::UUID},
      {"uuid", AvroKind::kFixed, AvroLogical::kUuid, LogicalTypeId::UUID, 16},
      {"duration", AvroKind::kFixed, AvroLogical::kDuration, LogicalTypeId::INTERVAL, 12},
      {"date", AvroKind::kInt, AvroLogical::kDate, LogicalTypeId::DATE},
      {"time-millis", AvroKind::kInt, AvroLogical::kTime, LogicalTypeId::TIME, kMillisecond},
      {"time-micros", AvroKind::kLong, AvroLogical::kTime, LogicalTypeId::TIME, 1000},
      {"timestamp-millis", AvroKind::kLong, AvroLogical::kInstant, LogicalTypeId::TIMESTAMP_TZ, kMillisecond},
      {"timestamp-micros", AvroKind::kLong, AvroLogical::kInstant, LogicalTypeId::TIMESTAMP_TZ, 1000},
      {"timestamp-nanos", AvroKind::kLong, AvroLogical::kInstant, LogicalTypeId::TIMESTAMP_NS, 1},
      {"local-timestamp-millis", AvroKind::kLong, AvroLogical::kLocalTime, LogicalTypeId::TIMESTAMP,
       kMillisecond},
      {"local-timestamp-micros", AvroKind::kLong, AvroLogical::kLocalTime, LogicalTypeId::TIMESTAMP, 1000},
      {"local-timestamp-nanos", AvroKind::kLong, AvroLogical::kLocalTime, LogicalTypeId::TIMESTAMP_NS, 1},
  }};
  const std::string& name = (*type.description)["logicalType"].text;
  if (name == "decimal" && (type.kind == AvroKind::kBytes || type.kind == AvroKind::kFixed))
    take_decimal(type);
  for (const Named& named : kNames) {
    if (named.name != name || named.kind != type.kind ||
        (type.kind == AvroKind::kFixed && std::cmp_not_equal(type.size, named.measure)))
      continue;
    type.logical = named.logical;
    type.measure = named.measure;
    type.sql_type = named.sql_type;
  }
}

/// Call once it has its parts. One that is not complete by then holds itself, and counts as JSON there.
void take_parts(AvroType& type) {
  for (const AvroType::Field& part : type.parts) {
    type.has_alias |= part.type->has_alias || !part.aliases.empty();
    type.weight += part.type->weight;
    type.depth = std::max(type.depth, part.type->depth + 1);
  }
  const bool is_too_large = type.weight > 2 * kMostColumns || type.depth > kDeepestType;
  if (type.kind == AvroKind::kUnion && &type.without_null() != &type) {
    type.sql_type = type.without_null().sql_type;
    type.weight = type.without_null().weight;
    type.depth = type.without_null().depth;
  } else if (type.kind == AvroKind::kArray && !is_too_large) {
    type.sql_type = LogicalType::LIST(type.parts[0].type->sql_type);
  } else if (type.kind == AvroKind::kRecord && !is_too_large && !type.parts.empty()) {
    duckdb::child_list_t<LogicalType> fields;
    std::vector<std::string> names;
    for (const AvroType::Field& field : type.parts)
      fields.emplace_back(names.emplace_back(unused_name(names, field.name)), field.type->sql_type);
    type.sql_type = LogicalType::STRUCT(std::move(fields));
  } else {
    type.weight = type.depth = 1;
  }
}

}  // namespace

const AvroType& AvroType::without_null() const {
  if (kind != Kind::kUnion || parts.empty() || parts.size() > 2) return *this;
  if (parts.size() == 1 || parts[1].type->kind == Kind::kNull) return *parts[0].type;
  return parts[0].type->kind == Kind::kNull ? *parts[1].type : *this;
}

LogicalType with_former_names(const AvroType& type, const LogicalType& own, const LogicalType& known) {
  if (!type.has_alias || own.id() != known.id() || !own.IsNested()) return own;
  const std::vector<AvroType::Field>& parts = type.without_null().parts;
  if (own.id() == LogicalTypeId::LIST) {
    return LogicalType::LIST(with_former_names(*parts[0].type, duckdb::ListType::GetChildType(own),
                                               duckdb::ListType::GetChildType(known)));
  }
  const auto find = [](const auto& fields, const auto& name) {
    return std::ranges::find_if(fields, [&](const auto& field) { return field.first == name; });
  };
  const auto& theirs = duckdb::StructType::GetChildTypes(known);
  auto fields = duckdb::StructType::GetChildTypes(own);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    auto there = find(theirs, fields[i].first);
    for (const std::string& alias : parts[i].aliases) {
      if (there != theirs.end() || find(fields, duckdb::Identifier(alias)) != fields.end()) continue;
      there = find(theirs, duckdb::Identifier(alias));
      if (there != theirs.end()) fields[i].first = there->first;
    }
    if (there != theirs.end())
      fields[i].second = with_former_names(*parts[i].type, fields[i].second, there->second);
  }
  return LogicalType::STRUCT(std::move(fields));
}

AvroSchema::AvroSchema(std::span<const std::string> texts) {
  JsonWalker json;
  for (const std::string& text : texts) {
    // A schema need not be an object.
    const std::string padded = "{\"schema\":" + text + "}" + std::string(kBlockPadding, ' ');
    try {
      json.walk(std::string_view(padded).substr(0, padded.size() - kBlockPadding), documents_.emplace_back());
    } catch (const BadRecord& bad) {
      refuse_schema(std::string("cannot be read: ") + bad.what());
    }
    root_ = &parse(documents_.back()["schema"], "");
  }
}

const AvroType& AvroSchema::parse(const JsonValue& description, const std::string& space) {
  if (description.is_string()) return find(description.text, space);
  if (description.form == JsonValue::Form::kList) {
    AvroType& type = types_.emplace_back(AvroKind::kUnion);
    for (const JsonValue& branch : description.parts) {
      if (type.parts.emplace_back("", &parse(branch, space)).type->kind == AvroKind::kUnion)
        refuse_schema("has a union in a union");
    }
    take_parts(type);
    return type;
  }
  if (description.form != JsonValue::Form::kObject) refuse_schema("lacks a type");
  const std::optional<AvroKind> kind = kind_named(description["type"].text);
  if (!kind) return parse(description["type"], space);

  AvroType& type = types_.emplace_back();
  type.description = &description;
  set_kind(type, *kind);
  if (kind == AvroKind::kRecord) {
    parse_record(type, define(type, space));
  } else if (kind == AvroKind::kArray || kind == AvroKind::kMap) {
    type.parts.emplace_back("", &parse(description[kind == AvroKind::kArray ? "items" : "values"], space));
    take_parts(type);
  } else if (kind == AvroKind::kEnum) {
    define(type, space);
    for (const JsonValue& symbol : description["symbols"].parts) type.symbols.push_back(symbol.text);
  } else if (kind == AvroKind::kFixed) {
    define(type, space);
    if (count_in(description["size"]) < 0) refuse_schema("has a fixed without a size");
    type.size = count_in(description["size"]);
  }
  take_logical_type(type);
  return type;
}

const AvroType& AvroSchema::find(const std::string& name, const std::string& space) {
  if (const std::optional<AvroKind> kind = kind_named(name); kind && kind <= AvroKind::kString) {
    set_kind(types_.emplace_back(), *kind);
    return types_.back();
  }
  for (const std::string& full : {space + "." + name, name}) {
    if (const auto found = named_.find(full); found != named_.end()) return *found->second;
  }
  refuse_schema("has the unknown type " + name);
}

std::string AvroSchema::define(AvroType& type, const std::string& space) {
  const JsonValue& description = *type.description;
  std::string name = description["name"].text;
  const std::string& own = description["namespace"].is_string() ? description["namespace"].text : space;
  if (name.find('.') == std::string::npos && !own.empty()) name = own + "." + name;
  named_[name] = &type;
  return name.substr(0, name.find('.') == std::string::npos ? 0 : name.rfind('.'));
}

void AvroSchema::parse_record(AvroType& type, const std::string& space) {
  const std::vector<JsonValue>& fields = (*type.description)["fields"].parts;
  if (fields.size() > kMostColumns)
    refuse_schema("has a record of more than " + std::to_string(kMostColumns) + " fields");
  for (const JsonValue& field : fields) {
    const std::string& name = field["name"].text;
    if (name.empty() || std::ranges::count(type.parts, name, &AvroType::Field::name) > 0)
      refuse_schema("has a field without a name of its own");
    type.parts.emplace_back(name, &parse(field["type"], space), &field);
  }
  for (AvroType::Field& field : type.parts) {
    for (const JsonValue& alias : (*field.description)["aliases"].parts) {
      if (std::ranges::count(type.parts, alias.text, &AvroType::Field::name) == 0)
        field.aliases.push_back(alias.text);
    }
  }
  take_parts(type);
}

}  // namespace deltaic::connectors
