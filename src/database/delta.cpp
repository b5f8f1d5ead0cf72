#include "database/delta.hpp"

#include <numeric>

#include "database/step_inputs.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/net_change.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::database {
namespace {

std::vector<std::size_t> numbers_of(const std::vector<store::Column>& columns) {
  std::vector<std::size_t> numbers(columns.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Types types_at(const store::Definition& table, const std::vector<std::size_t>& columns) {
  Types types;
  for (const std::size_t column : columns) types.push_back(table.columns[column].type);
  return types;
}

ResultBuilder result_with(duckdb::ClientContext& context, const store::Definition& table,
                          const std::vector<std::size_t>& columns, bool with_weight) {
  std::vector<std::string> names;
  Types types = types_at(table, columns);
  for (const std::size_t column : columns) names.push_back(table.columns[column].name);
  if (with_weight) {
    names.emplace_back("_weight");
    types.emplace_back(duckdb::LogicalType::BIGINT);
  }
  return {context, std::move(names), types};
}

}  // namespace

DeltaBuilder::DeltaBuilder(duckdb::ClientContext& context, const store::Definition& table, BlobSpace& scratch)
    : columns_(numbers_of(table.columns)),
      key_(table.primary_key.empty() ? columns_ : table.primary_key),
      zset_(result_with(context, table, columns_, true)),
      upserts_(result_with(context, table, columns_, false)),
      deletes_(result_with(context, table, key_, false)),
      keys_(scratch, types_at(table, key_)) {}

void DeltaBuilder::add(const Batch& batch, bool may_have_deletes) {
  zset_.add(*with_weights(batch));
  for_each_copy(batch, 1, [&](duckdb::DataChunk& rows) { upserts_.add(rows); });
  if (!may_have_deletes) return;
  duckdb::DataChunk keys;
  for (const std::size_t column : key_) keys.data.push_back(duckdb::Vector::Ref(batch.rows.data[column]));
  keys.SetCardinalityUnsafe(batch.size());
  keys_.add(0, {keys, batch.weights});
}

Delta DeltaBuilder::finish(bool is_full, store::Version version) {
  store::SortedRows keys = keys_.finish();
  while (const auto batch = keys.next())
    for_each_copy(*batch, -1, [&](duckdb::DataChunk& gone) { deletes_.add(gone); });
  return {zset_.finish(), upserts_.finish(), deletes_.finish(), is_full, version};
}

Delta read_delta(duckdb::ClientContext& context, const store::Transaction& transaction,
                 const store::Object& object, const std::optional<store::Position>& since) {
  StepInputs::note_read(context, object.id);
  const std::vector<std::size_t> columns = store::all_columns(object);
  DeltaBuilder delta(context, *object.definition, transaction.blobs());
  const bool is_full = !since || !object.has_history_since(*since);
  const bool only_inserts = !is_full && !object.has_deletes_since(*since);
  if (is_full || only_inserts) {
    // Nothing can cancel, so the rows keep the order in which they came.
    store::Scan scan(transaction, object, columns);
    scan.add_current_rows({.first = is_full ? 0 : since->next_row_id});
    scan.read_in_order([&](duckdb::DataChunk& rows) { delta.add({rows, insert_weights()}, false); });
  } else {
    store::SortedRows rows = store::net_change(transaction, object, *since, columns);
    while (const auto batch = rows.next()) delta.add(*batch, true);
  }
  return delta.finish(is_full, transaction.base().version);
}

std::optional<store::Position> position_at(const store::Transaction& transaction, const store::Object& object,
                                           store::Version version) {
  store::check_version_exists(transaction, version);
  if (version < object.created || !store::has_history_after(object, version)) return std::nullopt;
  const std::vector<store::Change> later = store::changes_after(transaction, object, version);
  return later.empty() ? object.contents.position : later.front().start;
}

}  // namespace deltaic::database
