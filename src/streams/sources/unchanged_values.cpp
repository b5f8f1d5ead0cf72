#include "streams/sources/unchanged_values.hpp"

#include "streams/sources/upserts.hpp"

namespace deltaic::streams {
namespace {

using PartialRow = connectors::Decoded::Partial;

struct ChangedRow {
  Arrival* arrival = nullptr;
  /// In its arrival.
  std::size_t number = 0;
  duckdb::DataChunk* chunk = nullptr;
  std::size_t index = 0;
  std::string key;
  bool deletes = false;
  const PartialRow* partial = nullptr;
  /// The delete that is the other half of its change of key.
  const ChangedRow* other_half = nullptr;

  bool lacks_values() const { return partial != nullptr && !partial->kept.empty(); }
  const std::string& old_key() const { return other_half != nullptr ? other_half->key : key; }
};

/// The latest row of a key.
struct KeyImage {
  duckdb::DataChunk* chunk = nullptr;
  std::size_t index = 0;
  bool is_deleted = false;
};

std::vector<ChangedRow> list_changed_rows(const store::Definition& source, Arrivals& arrivals) {
  std::vector<ChangedRow> rows;
  RowEncoder keys = key_encoder(source);
  for (Arrival& arrival : arrivals) {
    const std::size_t first = rows.size();
    for (const auto& chunk : arrival.decoded.rows) {
      keys.encode(*chunk);
      for (std::size_t i = 0; i < chunk->size(); ++i) {
        const std::size_t number = rows.size() - first;
        rows.push_back(
            {&arrival, number, chunk.get(), i, std::string(keys.key(i)), arrival.decoded.deletes[number]});
      }
    }
    for (const PartialRow& partial : arrival.decoded.partials) rows[first + partial.row].partial = &partial;
  }
  return rows;
}

/// The halves may be in different partitions, and so in any order. Those that do not name their change are
/// neighbours.
void pair_halves(std::vector<ChangedRow>& rows) {
  const auto is_linked = [](const ChangedRow& row) { return row.partial != nullptr && row.partial->change; };
  std::unordered_map<std::string, const ChangedRow*> deletes;
  for (const ChangedRow& row : rows) {
    if (row.deletes && is_linked(row) && !row.partial->change->empty())
      deletes.emplace(*row.partial->change, &row);
  }
  for (ChangedRow& row : rows) {
    if (row.deletes && is_linked(row)) deletes[*row.partial->change] = &row;
    if (row.deletes) continue;
    const auto half = is_linked(row) ? deletes.find(*row.partial->change) : deletes.end();
    if (half != deletes.end()) row.other_half = half->second;
    deletes.erase("");
  }
}

void refuse_partial_row(const store::Definition& source, const ChangedRow& row,
                        duckdb::ClientContext& context) {
  connectors::Decoded& decoded = row.arrival->decoded;
  const connectors::BadRecord bad("it leaves out " + source.columns[row.partial->kept[0]].name +
                                      " as unchanged, but the source has no earlier row to take it from; "
                                      "have Debezium take a snapshot, or give "
                                      "the table REPLICA IDENTITY FULL",
                                  connectors::BadRecord::Cause::kMisfit);
  decoded.faults.insert(
      std::ranges::upper_bound(decoded.faults, row.partial->record, {}, &connectors::Fault::record),
      connectors::fault_of(row.arrival->block, row.partial->record, bad, context));
  // No row has a NULL key, so this deletes nothing.
  decoded.deletes[row.number] = true;
  duckdb::FlatVector::SetNull(row.chunk->data[source.primary_key[0]], row.index, true);
}

}  // namespace

void fill_unchanged_values(store::Transaction& transaction, const store::Object& source, bool reads_stored,
                           Arrivals& arrivals, duckdb::ClientContext& context) {
  const auto lacks_values = [](const Arrival& arrival) {
    return std::ranges::any_of(arrival.decoded.partials,
                               [](const PartialRow& row) { return !row.kept.empty(); });
  };
  if (std::ranges::none_of(arrivals, lacks_values)) return;
  std::vector<ChangedRow> rows = list_changed_rows(*source.definition, arrivals);
  pair_halves(rows);
  std::unordered_map<std::string, KeyImage> images;
  for (const ChangedRow& row : rows) {
    if (row.lacks_values()) images.try_emplace(row.old_key());
  }

  store::Chunks stored;
  if (reads_stored) {
    RowEncoder keys = key_encoder(*source.definition);
    read_rows_with_keys(transaction, source, images, [&](const Batch& batch) {
      duckdb::DataChunk& copy = *stored.emplace_back(std::make_unique<duckdb::DataChunk>());
      copy.Initialize(duckdb::Allocator::DefaultAllocator(), batch.rows.GetTypes(), batch.rows.size());
      batch.rows.Copy(copy);
      keys.encode(copy);
      for (std::size_t i = 0; i < copy.size(); ++i) images[std::string(keys.key(i))] = {&copy, i};
    });
  }

  for (const ChangedRow& row : rows) {
    if (std::ranges::binary_search(row.arrival->decoded.truncates, row.number)) {
      for (auto& image : images) image.second = {};
    }
    if (row.lacks_values()) {
      const KeyImage old = images.at(row.old_key());
      if (old.chunk == nullptr || (old.is_deleted && row.other_half == nullptr)) {
        refuse_partial_row(*source.definition, row, context);
        continue;
      }
      for (const std::size_t column : row.partial->kept)
        row.chunk->data[column].SetValue(row.index, old.chunk->GetValue(column, old.index));
    }
    const auto image = images.find(row.key);
    if (image == images.end()) continue;
    if (!row.deletes) image->second = {row.chunk, row.index};
    image->second.is_deleted = row.deletes;
  }
}

}  // namespace deltaic::streams
