#include "engine/delta.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "engine/result_builder.hpp"
#include "engine/step_inputs.hpp"
#include "store/changelog.hpp"

namespace deltaic::engine {
namespace {

ResultBuilder result_with(duckdb::ClientContext& context, const store::Definition& table,
                          const std::vector<std::size_t>& columns, bool with_weight) {
  std::vector<std::string> names;
  Types types;
  for (const std::size_t column : columns) {
    names.push_back(table.columns[column].name);
    types.push_back(table.columns[column].type);
  }
  if (with_weight) {
    names.emplace_back("_weight");
    types.emplace_back(duckdb::LogicalType::BIGINT);
  }
  return {context, std::move(names), types};
}

void add_with_weights(ResultBuilder& result, const Batch& batch) {
  duckdb::DataChunk rows;
  for (const duckdb::Vector& column : batch.rows.data) rows.data.push_back(duckdb::Vector::Ref(column));
  rows.data.emplace_back(duckdb::LogicalType::BIGINT);
  std::copy_n(batch.weights, batch.size(), duckdb::FlatVector::GetDataMutable<Weight>(rows.data.back()));
  rows.SetChildCardinality(batch.size());
  result.add(rows);
}

/// Adds each row as many times as its weight has this sign.
void add_copies(ResultBuilder& result, const Batch& batch, Weight sign) {
  duckdb::SelectionVector copies(kBatchRows);
  std::size_t count = 0;
  const auto flush = [&] {
    duckdb::DataChunk rows;
    rows.InitializeEmpty(batch.rows.GetTypes());
    rows.Slice(batch.rows, copies, std::exchange(count, 0));
    result.add(rows);
  };
  for (std::size_t i = 0; i < batch.size(); ++i) {
    for (Weight copy = 0; copy < sign * batch.weights[i]; ++copy) {
      copies.set_index(count++, i);
      if (count == kBatchRows) flush();
    }
  }
  if (count > 0) flush();
}

/// The net change to some columns.
store::SortedRows net_change(const store::Transaction& transaction, const store::Object& object,
                             const store::Position& since, const std::vector<std::size_t>& columns) {
  Types types;
  for (const std::size_t column : columns) types.push_back(object.definition->columns[column].type);
  store::RowSorter sorter(transaction.blobs(), std::move(types));
  store::scan_changes(transaction, object, since, columns,
                      [&](Worker worker, const Batch& batch) { sorter.add(worker, batch); });
  return sorter.finish();
}

}  // namespace

Delta read_delta(duckdb::ClientContext& context, const store::Transaction& transaction,
                 const store::Object& object, const std::optional<store::Position>& since) {
  StepInputs::note_read(context, object.id);
  const store::Definition& table = *object.definition;
  const std::vector<std::size_t> columns = store::all_columns(object);
  const std::vector<std::size_t>& key = table.primary_key.empty() ? columns : table.primary_key;
  ResultBuilder zset = result_with(context, table, columns, true);
  ResultBuilder upserts = result_with(context, table, columns, false);
  ResultBuilder deletes = result_with(context, table, key, false);
  const auto add = [&](const Batch& batch) {
    add_with_weights(zset, batch);
    add_copies(upserts, batch, 1);
  };

  const bool is_full = !since || !object.has_history_since(*since);
  const bool only_inserts = !is_full && !object.has_deletes_since(*since);
  if (is_full || only_inserts) {
    // Nothing can cancel, so the rows keep the order in which they came.
    store::Scan scan(transaction.storage(), object, columns);
    scan.add_current_rows({.first = is_full ? 0 : since->next_row_id});
    scan.read_in_order([&](duckdb::DataChunk& rows) { add({rows, insert_weights()}); });
  } else {
    store::SortedRows rows = net_change(transaction, object, *since, columns);
    while (const auto batch = rows.next()) add(*batch);
    store::SortedRows keys = net_change(transaction, object, *since, key);
    while (const auto batch = keys.next()) add_copies(deletes, *batch, -1);
  }
  return {zset.finish(), upserts.finish(), deletes.finish(), is_full, transaction.base().version};
}

std::optional<store::Position> position_at(const store::Transaction& transaction, const store::Object& object,
                                           store::Version version) {
  store::check_version_exists(transaction, version);
  if (version < object.created || !store::has_history_after(object, version)) return std::nullopt;
  const std::vector<store::Change> later = store::changes_after(transaction, object, version);
  return later.empty() ? object.contents.position : later.front().start;
}

}  // namespace deltaic::engine
