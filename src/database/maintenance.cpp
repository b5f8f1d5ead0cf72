#include "database/maintenance.hpp"

#include "database/result_builder.hpp"
#include "operators/spare_results.hpp"
#include "store/upkeep/compaction.hpp"
#include "store/upkeep/verification.hpp"

namespace deltaic::database {

namespace {

void trim_history(Connection& connection) {
  store::Transaction transaction(connection.storage(), connection.client());
  const auto rewritten = store::rewrite_without_dropped_columns(transaction);
  connection.storage().journal().await(connection.committer().stage(transaction, rewritten));
}

}  // namespace

void compact(Connection& connection) {
  const bool is_alone = !connection.in_transaction();
  const Connection::KeptTurn turn(connection, Connection::Intent::kWrites);
  if (is_alone) {
    connection.committer().settle(connection.client());
    trim_history(connection);
  }
  std::set<std::string> errors;
  using Tidying = shards::Head::Tidying;
  shards::Head& head = connection.database().head();
  bool has_shards = false;
  connection.run(Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    operators::drop_spare_results(transaction);
    has_shards = transaction.member().is_head();
    if (has_shards) head.compact(transaction, Tidying::kRewrite);
    const store::Transaction::Savepoint before = transaction.savepoint();
    for (const auto& [id, object] : before->objects) {
      errors.insert(object->progress.error);
      if (store::has_rows(object->category())) store::compact_fully(transaction, id);
    }
  });
  if (!is_alone) return;
  // A shard keeps its garbage for one more commit.
  for (const Tidying next : {Tidying::kCollect, Tidying::kCollect, Tidying::kShrink}) {
    if (has_shards)
      connection.run(Connection::Intent::kWrites,
                     [&](store::Transaction& transaction) { head.compact(transaction, next); });
  }
  connection.committer().settle(connection.client());
  connection.storage().catalog()->forget_errors(errors);
  connection.storage().catalog()->shrink();
}

ResultBuilder verification_report(Connection& connection) {
  using duckdb::LogicalType;
  return {connection.context(),
          {"name", "rows", "checked"},
          {LogicalType::VARCHAR, LogicalType::BIGINT, LogicalType::VARCHAR}};
}

Result verify(Connection& connection) {
  ResultBuilder result = verification_report(connection);
  connection.read([&](store::Transaction& transaction) {
    result = verification_report(connection);
    if (store::Catalog* catalog = connection.storage().catalog()) catalog->verify();
    if (transaction.member().is_head()) connection.database().head().verify(transaction);
    for (const auto& [id, object] : transaction.objects()) {
      if (!store::has_rows(object->category())) continue;
      store::verify_object(transaction, *object);
      std::string checked = "storage";
      if (transaction.is_stale(*object)) {
        checked = "storage only, as it is stale";
      } else if (object->category() == store::Category::kMaterializedView) {
        const auto obstacle = connection.views().verify(transaction, id);
        checked = obstacle ? "storage only, as " + *obstacle : "storage and query";
      }
      const auto rows = static_cast<std::int64_t>(object->contents.rows);
      result.add_row({duckdb::Value(object->name()), duckdb::Value::BIGINT(rows), duckdb::Value(checked)});
    }
  });
  return result.finish();
}

}  // namespace deltaic::database
