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

std::vector<std::size_t> Definition::written_columns() const {
  std::vector<std::size_t> written;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i].is_generated()) written.push_back(i);
  }
  return written;
}

std::optional<std::size_t> Definition::find_column(std::string_view column) const {
  const std::string wanted(column);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (duckdb::StringUtil::CIEquals(columns[i].name, wanted)) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> Layout::place_of(std::size_t id) const {
  const auto found = std::ranges::lower_bound(ids, id);
  return found != ids.end() && *found == id ? std::optional<std::size_t>(found - ids.begin()) : std::nullopt;
}

void Segment::set_dead_rows(std::uint64_t count) {
  dead_rows = count;
  dead_ids =
      count > 0 ? std::make_shared<const DeadIds>(piece.first_row_id, piece.end_row_id, piece.rows) : nullptr;
}

std::vector<BlobPtr> Change::blobs() const {
  std::vector<BlobPtr> all;
  all.reserve(taken.size());
  for (const Piece& piece : taken) all.push_back(piece.blob);
  for (const IdList& ids : deleted) {
    if (ids.many) all.push_back(ids.many);
  }
  return all;
}

std::uint64_t Change::bytes() const {
  std::uint64_t sum = 0;
  for (const Piece& piece : taken) sum += piece.blob->size();
  for (const IdList& ids : deleted) sum += ids.many ? ids.many->size() : ids.few.size();
  return sum;
}

std::vector<BlobPtr> blobs_of(const Object& object) {
  std::vector<BlobPtr> blobs;
  blobs.reserve(object.contents.segments.size() + object.contents.history.size() + 16);
  for (const Segment& segment : object.contents.segments) blobs.push_back(segment.piece.blob);
  for (const HistoryPiece& past : object.contents.history) blobs.push_back(past.piece.blob);
  for_each_index(object, [&](const Index& index, IndexForm /*form*/) {
    for (const RunPtr& run : index.runs) blobs.push_back(run->blob);
  });
  return blobs;
}

Footprint::Footprint(const Object& object) : history(object.contents.changelog_bytes) {
  const Contents& contents = object.contents;
  for (const auto& [piece, dead_rows, times, dead_ids] : contents.segments) {
    const std::uint64_t bytes = piece.blob ? piece.blob->size() : 0;
    const std::uint64_t of_dead_rows = contents.changelog_bytes > 0 ? bytes * dead_rows / piece.rows : 0;
    rows += bytes - of_dead_rows;
    history += of_dead_rows;
  }
  rows += contents.dead.stored_bytes() + contents.origins.stored_bytes();
  for (const HistoryPiece& past : contents.history) history += past.piece.blob->size();
  for (const RowIndex& index : contents.indexes) indexes += index.entries.stored_bytes();
  for (const Index& index : object.progress.indexes) state += index.stored_bytes();
  for (const Index& index : object.progress.results) state += index.stored_bytes();
  for (const Share& share : contents.shares) {
    rows += share.bytes.rows;
    indexes += share.bytes.indexes;
    history += share.bytes.history;
    state += share.bytes.state;
  }
}

}  // namespace deltaic::store
