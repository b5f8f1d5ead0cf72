#include "store/catalog/object.hpp"

#include <duckdb/common/string_util.hpp>

namespace deltaic::store {
namespace {

std::string quote(const std::string& identifier) {
  return '"' + duckdb::StringUtil::Replace(identifier, "\"", "\"\"") + '"';
}

}  // namespace

const char* to_string(ObjectKind kind) {
  switch (kind) {
    case ObjectKind::kTable:
      return "table";
    case ObjectKind::kMaterializedView:
      return "materialized view";
    case ObjectKind::kSqlView:
      return "view";
    case ObjectKind::kMacro:
      return "macro";
    case ObjectKind::kType:
      return "type";
    case ObjectKind::kSchema:
      return "schema";
    case ObjectKind::kNote:
      return "note";
    case ObjectKind::kSink:
      return "sink";
  }
  return "object";
}

std::string Name::to_string() const {
  return schema.empty() || duckdb::StringUtil::CIEquals(schema, kDefaultSchema) ? name : schema + "." + name;
}

std::string Name::to_sql() const { return schema.empty() ? quote(name) : quote(schema) + "." + quote(name); }

bool Name::operator==(const Name& other) const {
  return duckdb::StringUtil::CIEquals(name, other.name) && duckdb::StringUtil::CIEquals(schema, other.schema);
}

Types Definition::types() const {
  Types result;
  for (const Column& column : columns) result.push_back(column.type);
  return result;
}

std::optional<std::size_t> Definition::find_column(std::string_view column) const {
  const std::string wanted(column);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (duckdb::StringUtil::CIEquals(columns[i].name, wanted)) return i;
  }
  return std::nullopt;
}

}  // namespace deltaic::store
