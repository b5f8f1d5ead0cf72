#include "engine/maintenance.hpp"

#include "engine/result_builder.hpp"
#include "store/compaction.hpp"
#include "store/verification.hpp"

namespace deltaic::engine {

void compact(Session& session) {
  const bool is_alone = !session.in_transaction();
  if (is_alone) session.storage().settle();
  std::set<std::string> errors;
  session.run(Session::Intent::kWrites, [&](store::Transaction& transaction) {
    const store::Transaction::Savepoint before = transaction.savepoint();
    for (const auto& [id, object] : before->objects) {
      errors.insert(object->progress.error);
      if (store::has_rows(object->kind())) store::compact_fully(transaction, id);
    }
  });
  if (!is_alone) return;
  session.storage().settle();
  session.storage().catalog()->forget_errors(errors);
  session.storage().catalog()->shrink();
}

Result verify(Session& session) {
  using duckdb::LogicalType;
  ResultBuilder result(session.context(), {"name", "rows", "checked"},
                       {LogicalType::VARCHAR, LogicalType::BIGINT, LogicalType::VARCHAR});
  session.run(Session::Intent::kMayWrite, [&](store::Transaction& transaction) {
    if (store::Catalog* catalog = session.storage().catalog()) catalog->verify();
    const store::Transaction::Savepoint snapshot = transaction.savepoint();
    for (const auto& [id, object] : snapshot->objects) {
      if (!store::has_rows(object->kind())) continue;
      store::verify_object(transaction, *object);
      std::string checked = "storage";
      if (transaction.is_stale(*object)) {
        checked = "storage only, as it is stale";
      } else if (object->kind() == store::ObjectKind::kMaterializedView) {
        const auto obstacle = session.views().verify(transaction, id);
        checked = obstacle ? "storage only, as " + *obstacle : "storage and query";
      }
      const auto rows = static_cast<std::int64_t>(object->contents.rows);
      result.add_row({duckdb::Value(object->name()), duckdb::Value::BIGINT(rows), duckdb::Value(checked)});
    }
  });
  return result.finish();
}

}  // namespace deltaic::engine
