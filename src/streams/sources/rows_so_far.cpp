#include "streams/sources/rows_so_far.hpp"

#include "index/cursor.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {

RowsSoFar::RowsSoFar(const store::Definition& source, BlobSpace& blobs)
    : types_(source.types()),
      blobs_(blobs),
      keys_(key_encoder(source)),
      rows_(exact_fields(types_.size())),
      added_(blobs) {}

void RowsSoFar::add(const connectors::Decoded& decoded) {
  std::string entry;
  std::size_t number = 0;
  for (const auto& rows : decoded.rows) {
    keys_.encode(*rows);
    rows_.encode(*rows);
    for (std::size_t row = 0; row < rows->size(); ++row, ++number) {
      if (!decoded.truncates.empty() && number == decoded.truncates.back()) {
        added_.finish();
        entries_ = {};
      }
      const std::uint64_t countdown = __builtin_bswap64(~count_++);
      entry.assign(keys_.key(row)).append(reinterpret_cast<const char*>(&countdown), sizeof countdown);
      if (!decoded.deletes[number]) entry += rows_.row(row);
      added_.add(0, {hash32(keys_.key(row)), entry, 1});
    }
  }
}

void RowsSoFar::end_round() {
  entries_.add(added_.finish());
  const auto first = due_for_merging(entries_);
  if (!first) return;
  RunPtr merged = merge_runs(std::span(entries_.runs).subspan(*first), blobs_, true);
  entries_.runs.resize(*first);
  entries_.runs.push_back(std::move(merged));
}

void RowsSoFar::read(std::span<const std::string_view> keys,
                     const std::function<void(duckdb::DataChunk&)>& consume) const {
  Cursor cursor(entries_);
  std::vector<const char*> positions;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    cursor.seek_key(hash32(keys[i]), keys[i]);
    const std::string_view row =
        cursor.valid() ? cursor.entry().bytes.substr(keys[i].size() + sizeof count_) : "";
    if (!row.empty()) positions.push_back(row.data());
    if (positions.empty() || (positions.size() < kBatchRows && i + 1 < keys.size())) continue;
    duckdb::DataChunk rows;
    for (const duckdb::LogicalType& type : types_)
      decode_column(positions.data(), positions.size(), rows.data.emplace_back(type));
    rows.SetChildCardinality(positions.size());
    consume(rows);
    positions.clear();
  }
}

}  // namespace deltaic::streams
