#include "operators/decoded_changes.hpp"

#include "store/rows/changelog.hpp"

namespace deltaic::operators {

bool DecodedChanges::give(const store::ObjectPtr& table, const store::Position& since,
                          std::span<const std::size_t> columns, const Consumer& out) {
  constexpr std::uint64_t kMostRows = 1 << 20;
  if (table->contents.position.changed_rows - since.changed_rows > kMostRows) return false;
  Change& change = [&]() -> Change& {
    const std::lock_guard lock(mutex_);
    return changes_.try_emplace({table->id, since.changed_rows}, transaction_.blobs().memory()).first->second;
  }();
  std::vector<const duckdb::Vector*> vectors;
  std::vector<std::pair<std::size_t, std::size_t>> batches;
  std::size_t deleted = 0;
  {
    const std::lock_guard lock(change.mutex);
    change.is_too_large = change.is_too_large || !decode(change, table, since, columns);
    if (change.is_too_large) return false;
    for (const std::size_t column : columns) vectors.push_back(&change.columns.at(column));
    deleted = change.deleted;
    for (std::size_t first = 0; first < change.rows; first = batches.back().second)
      batches.emplace_back(first,
                           std::min(first + kBatchRows, first < deleted ? deleted : change.rows.value()));
  }
  parallel_for(batches.size(), batches.size() * kBatchRows > 8 * kRowsWorthAThread,
               [&](Worker worker, std::size_t number) {
                 transaction_.check_interrupt();
                 const auto [first, end] = batches[number];
                 duckdb::DataChunk rows;
                 for (const duckdb::Vector* column : vectors) rows.data.emplace_back(*column, first, end);
                 rows.SetCardinalityUnsafe(end - first);
                 out(worker, {rows, first < deleted ? delete_weights() : insert_weights()});
               });
  return true;
}

bool DecodedChanges::decode(Change& change, const store::ObjectPtr& table, const store::Position& since,
                            std::span<const std::size_t> columns) const {
  std::vector<std::size_t> missing;
  for (const std::size_t column : std::set(columns.begin(), columns.end())) {
    if (!change.columns.contains(column)) missing.push_back(column);
  }
  if (missing.empty() && change.rows) return true;

  store::Scan scan(transaction_, table, missing);
  store::add_changes_since(scan, transaction_, since);
  std::vector<duckdb::Vector> decoded;
  for (const std::size_t column : missing) {
    decoded.emplace_back(store::column_type(*table, column), std::max<std::uint64_t>(1, scan.rows()));
  }
  std::size_t count = 0;
  for (std::size_t part = 0; part < scan.parts(); ++part) {
    const auto reader = scan.open(part);
    while (const duckdb::DataChunk* rows = reader->next()) {
      if (!change.claim.grow_to(change.bytes += rows->GetDataSize())) return false;
      for (std::size_t i = 0; i < decoded.size(); ++i)
        decoded[i].Append(rows->data[i], rows->size(), duckdb::VectorAppendMode::ALLOW_RESIZE);
      count += rows->size();
    }
    if (scan.weight_of(part) < 0) change.deleted = count;
  }
  change.rows = count;
  for (std::size_t i = 0; i < missing.size(); ++i) change.columns.emplace(missing[i], std::move(decoded[i]));
  return true;
}

}  // namespace deltaic::operators
