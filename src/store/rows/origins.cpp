#include "store/rows/origins.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include "index/sorter.hpp"

namespace deltaic::store {
namespace {

struct OriginHead {
  /// In big-endian order, so that later ids sort first.
  std::uint64_t countdown;
  FileNumber file;
};

std::uint32_t origin_hash(RowId id) {
  return ~static_cast<std::uint32_t>(std::min<RowId>(id >> 8, UINT32_MAX));
}

RowId first_id_of(const Entry& entry) {
  return static_cast<RowId>(~__builtin_bswap64(load<OriginHead>(entry.bytes.data()).countdown));
}

Origin origin_of(const Entry& entry) {
  return {load<OriginHead>(entry.bytes.data()).file, std::string(entry.bytes.substr(sizeof(OriginHead)))};
}

/// The cursor is not valid if no entry holds for the id.
void seek_origin(Cursor& cursor, RowId id) {
  for (cursor.seek(origin_hash(id)); cursor.valid() && first_id_of(cursor.entry()) > id;) cursor.next();
}

/// Rows that expire or are not kept leave no history, so nothing asks for their origins again.
void retract_unused(const Contents& contents, Sorter& change) {
  if (contents.grows_since != 0 || contents.segments.empty()) return;
  Cursor cursor(contents.origins);
  seek_origin(cursor, contents.segments.front().piece.first_row_id);
  if (cursor.valid()) cursor.next();
  for (; cursor.valid(); cursor.next()) change.add(0, {cursor.entry().hash, cursor.entry().bytes, -1});
}

}  // namespace

const Origin& OriginFinder::find(RowId id) {
  if (last_ != nullptr && id >= last_ids_.first && id < last_ids_.end) return *last_;
  seek_origin(cursor_, id);
  last_ids_ = {cursor_.valid() ? first_id_of(cursor_.entry()) : 0, id + 1};
  const FileNumber file = cursor_.valid() ? load<OriginHead>(cursor_.entry().bytes.data()).file : 0;
  const auto [known, is_new] = known_.try_emplace(file);
  if (is_new && cursor_.valid()) known->second = origin_of(cursor_.entry());
  last_ = &known->second;
  return *last_;
}

void OriginFinder::name(duckdb::Vector& ids, std::size_t count, duckdb::Vector& names) {
  ids.Flatten();
  const auto* id = duckdb::FlatVector::GetData<RowId>(ids);
  auto* texts = duckdb::FlatVector::GetDataMutable<duckdb::string_t>(names);
  const Origin* previous = nullptr;
  for (std::size_t row = count; row-- > 0;) {
    const Origin& origin = find(id[row]);
    texts[row] = std::exchange(previous, &origin) == &origin
                     ? texts[row + 1]
                     : duckdb::StringVector::AddString(names, origin.name);
    if (origin.file == 0) duckdb::FlatVector::SetNull(names, row, true);
  }
}

void OriginLog::add(const Origin& origin, std::uint64_t rows) {
  if (rows == 0) return;
  if (stretches_.empty() || stretches_.back().first.file != origin.file) stretches_.emplace_back(origin, 0);
  stretches_.back().second += rows;
}

void OriginLog::save(Transaction& transaction, ObjectId object) {
  const auto stretches = std::exchange(stretches_, {});
  if (stretches.empty()) return;
  const ObjectPtr after = transaction.get(object);
  RowId id = after->contents.position.next_row_id;
  for (const auto& [origin, rows] : stretches) id -= static_cast<RowId>(rows);
  FileNumber previous = OriginFinder(after->contents).find(id).file;
  if (stretches.size() == 1 && stretches[0].first.file == previous) return;

  Sorter change(transaction.blobs());
  for (const auto& [origin, rows] : stretches) {
    const OriginHead head{__builtin_bswap64(~static_cast<std::uint64_t>(id)), origin.file};
    const std::string bytes = std::string(reinterpret_cast<const char*>(&head), sizeof head) + origin.name;
    if (std::exchange(previous, origin.file) != origin.file) change.add(0, {origin_hash(id), bytes, 1});
    id += static_cast<RowId>(rows);
  }
  retract_unused(after->contents, change);
  transaction.edit_contents(object, [&](Contents& contents) { contents.origins.add(change.finish()); });
}

std::vector<OriginStretch> list_origins(const Contents& contents) {
  std::vector<OriginStretch> stretches;
  RowId end = contents.position.next_row_id;
  Cursor cursor(contents.origins);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    const RowId first = first_id_of(cursor.entry());
    stretches.push_back({origin_of(cursor.entry()), {first, std::exchange(end, first)}});
  }
  if (end > 0) stretches.push_back({{}, {0, end}});
  std::ranges::reverse(stretches);
  return stretches;
}

void read_rows_from(const Transaction& transaction, const ObjectPtr& object, const FileSet& files,
                    std::span<const std::size_t> columns,
                    const std::function<void(const Origin&, duckdb::DataChunk&)>& consume) {
  if (files.empty()) return;
  for (const OriginStretch& stretch : list_origins(object->contents)) {
    if (!files.contains(stretch.origin.file)) continue;
    Scan scan(transaction, object, columns);
    scan.add_current_rows(stretch.ids);
    scan.read_in_order([&](duckdb::DataChunk& rows) { consume(stretch.origin, rows); });
  }
}

}  // namespace deltaic::store
