#include "store/catalog/object.hpp"

#include <duckdb/common/string_util.hpp>

namespace deltaic::store {
namespace {

std::string quote(const std::string& identifier) {
  return '"' + duckdb::StringUtil::Replace(identifier, "\"", "\"\"") + '"';
}

}  // namespace

void Contents::log(Change change) {
  position = change.end;
  const std::uint64_t start = change.start.changed_rows;
  uncommitted.put(start, std::make_shared<const Change>(std::move(change)));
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

std::vector<BlobPtr> blobs_of(const Object& object) {
  std::vector<BlobPtr> blobs;
  for (const Segment& segment : object.contents.segments) blobs.push_back(segment.piece.blob);
  for_each_index(object, [&](const Index& index) {
    for (const RunPtr& run : index.runs) blobs.push_back(run->blob);
  });
  return blobs;
}

}  // namespace deltaic::store
