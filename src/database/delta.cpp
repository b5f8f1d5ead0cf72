#include "database/delta.hpp"

#include "database/result_builder.hpp"
#include "database/step_inputs.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/net_change.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::database {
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
    zset.add(*with_weights(batch));
    for_each_copy(batch, 1, [&](duckdb::DataChunk& rows) { upserts.add(rows); });
  };

  const bool is_full = !since || !object.has_history_since(*since);
  const bool only_inserts = !is_full && !object.has_deletes_since(*since);
  if (is_full || only_inserts) {
    // Nothing can cancel, so the rows keep the order in which they came.
    store::Scan scan(transaction, object, columns);
    scan.add_current_rows({.first = is_full ? 0 : since->next_row_id});
    scan.read_in_order([&](duckdb::DataChunk& rows) { add({rows, insert_weights()}); });
  } else {
    store::SortedRows rows = store::net_change(transaction, object, *since, columns);
    while (const auto batch = rows.next()) add(*batch);
    store::SortedRows keys = store::net_change(transaction, object, *since, key);
    while (const auto batch = keys.next())
      for_each_copy(*batch, -1, [&](duckdb::DataChunk& gone) { deletes.add(gone); });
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

}  // namespace deltaic::database
