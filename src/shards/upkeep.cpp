// The shards' part of `verify`, `compact` and `backup`, and what the head shows of them.
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "sql/definitions.hpp"
#include "sql/table_functions.hpp"
#include "store/upkeep/backup.hpp"
#include "store/upkeep/compaction.hpp"
#include "store/upkeep/verification.hpp"

namespace deltaic::shards {
namespace {

duckdb::unique_ptr<duckdb::FunctionData> bind_shares(duckdb::ClientContext& /*context*/,
                                                     duckdb::TableFunctionBindInput& /*input*/, Types& types,
                                                     duckdb::vector<duckdb::Identifier>& names) {
  using duckdb::LogicalType;
  names = {"name", "shard", "rows", "bytes"};
  types = {LogicalType::VARCHAR, LogicalType::BIGINT, LogicalType::BIGINT, LogicalType::BIGINT};
  return duckdb::make_uniq<duckdb::TableFunctionData>();
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> list_shares(duckdb::ClientContext& context,
                                                                 duckdb::TableFunctionInitInput& /*input*/) {
  const auto number = [](std::uint64_t value) {
    return duckdb::Value::BIGINT(static_cast<std::int64_t>(value));
  };
  auto listing = duckdb::make_uniq<sql::Listing>();
  for (const auto& [id, object] : sql::transaction_of(context).objects()) {
    for (std::size_t shard = 0; shard < object->contents.shares.size(); ++shard) {
      const auto& [rows, position, history_start, bytes] = object->contents.shares[shard];
      listing->rows.push_back({duckdb::Value(object->name()), number(shard), number(rows),
                               number(bytes.rows + bytes.indexes + bytes.history + bytes.state)});
    }
  }
  return listing;
}

}  // namespace

void register_shards_function(duckdb::DatabaseInstance& duckdb) {
  duckdb::ExtensionLoader(duckdb, "deltaic")
      .RegisterFunction(
          duckdb::TableFunction("deltaic_shards", Types{}, sql::next_listed, bind_shares, list_shares));
}

void Head::verify(const store::Transaction& transaction) {
  Job(link_, transaction, Task::kVerify, "").round(true);
}

void verify_shard(Scene scene, store::RecordReader& /*opening*/, store::RecordWriter& /*answer*/) {
  store::catalog_to_copy(scene.transaction).verify();
  for (const auto& [id, object] : scene.transaction.objects()) {
    if (store::has_rows(object->category())) store::verify_object(scene.transaction, *object);
  }
}

void Head::compact(store::Transaction& transaction, Tidying tidying) {
  catch_up(transaction);
  store::RecordWriter out;
  out.number(static_cast<std::uint64_t>(tidying));
  Job job(link_, transaction, Task::kCompact, out.finish());
  job.let_write(transaction);
  job.round(true);
}

void compact_shard(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  store::Transaction& transaction = scene.transaction;
  const auto tidying = static_cast<Head::Tidying>(opening.number());
  if (tidying == Head::Tidying::kCollect) transaction.storage().journal().hasten_collection();
  if (tidying == Head::Tidying::kShrink) {
    transaction.storage().journal().finish_removing();
    transaction.storage().catalog()->shrink();
  }
  if (tidying != Head::Tidying::kRewrite) return;
  scene.place.is_compacting = true;
  for (const auto& [id, object] : transaction.objects()) {
    if (store::has_rows(object->category())) store::compact_fully(transaction, id);
  }
}

void Head::back_up(const store::Transaction& transaction, const std::filesystem::path& folder) {
  const store::Transaction committed(transaction.storage(), transaction.client(), transaction.lease());
  store::RecordWriter out;
  out.bytes(std::filesystem::absolute(folder).string());
  Job(link_, committed, Task::kBackUp, out.finish()).round(true);
  for (std::size_t shard = 0; shard < committed.member().shards; ++shard) {
    if (std::filesystem::exists(folder_of_shard(folder, shard) / store::kCatalogFile)) continue;
    throw StoreError(
        "shard " + std::to_string(shard) +
        " has written its copy to a disk of its own node; back up into a folder that all nodes share");
  }
}

void back_up_shard(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  const std::filesystem::path folder = folder_of_shard(opening.text(), scene.post.own());
  // The head has found the backup's folder empty, so this is from an attempt that lost a shard.
  std::filesystem::remove_all(folder);
  store::back_up(scene.transaction, folder);
}

}  // namespace deltaic::shards
