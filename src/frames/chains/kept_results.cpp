#include "frames/chains/kept_results.hpp"

#include "frames/chains/stored_results.hpp"
#include "sql/definitions.hpp"

namespace deltaic::frames::chains {
namespace {

/// The condition under which a call is for one of these records, if its fields tell.
std::optional<std::string> is_deleted_call(const DeletedRecords& deleted, const Relation& calls) {
  if (!calls.has_fields(deleted.fields)) return std::nullopt;
  return digest_of(calls.expressions(deleted.fields)) + " IN (" + deleted.digests + ")";
}

/// The tables from which the saved dataset has this column.
Texts saved_results(const store::Transaction& transaction, const ChainRun& run, const store::Object& dataset,
                    const std::string& column) {
  Texts tables;
  for (const store::ObjectPtr& table : run.workspace.find_all(transaction, column + ':')) {
    if (std::ranges::count(dataset.definition->dependencies, table->id) > 0 &&
        table->definition->find_column(kValue))
      tables.push_back(sql::qualified(table->definition->name));
  }
  return tables;
}

}  // namespace

KeptResults find_kept_results(const ChainRun& run, const std::string& column, const Relation& calls,
                              const store::Name& due) {
  KeptResults kept;
  if (run.deleted.empty()) return kept;
  run.connection().read([&](const store::Transaction& transaction) {
    const store::ObjectPtr dataset = transaction.find(run.workspace.dataset());
    if (!dataset) return;
    const Relation saved{"FROM " + sql::qualified(dataset->definition->name), dataset->definition->columns};
    const auto take = [&](const std::string& query, bool has_values) {
      const auto found = sql::run(run.connection().session().user(), query);
      for (duckdb::DataChunk& rows : found->Collection().Chunks()) {
        for (std::size_t i = 0; i < rows.size(); ++i) {
          auto& result = kept[rows.GetValue(0, i).GetValue<duckdb::uhugeint_t>()];
          if (has_values) result = rows.GetValue(1, i);
        }
      }
    };
    const std::string are_due = "SELECT " + kKey + calls.from() + " WHERE " + kKey + " IN (SELECT " + kKey +
                                " FROM " + sql::qualified(due) + " WHERE _deltaic_new) AND ";
    for (const DeletedRecords& deleted : run.deleted) {
      const auto is_deleted = is_deleted_call(deleted, calls);
      const std::string keys = are_due + is_deleted.value_or("EXISTS (" + deleted.digests + ")");
      std::string at_stake = keys;
      for (const std::string& table : saved_results(transaction, run, *dataset, column)) {
        take(joined({"SELECT", kKey, ",", kValue, "FROM", table, "WHERE", kError, "IS NULL AND", kKey, "IN (",
                     keys, ")"},
                    " "),
             is_deleted.has_value());
        at_stake += joined({" AND", kKey, "NOT IN (SELECT", kKey, "FROM", table, ")"}, " ");
      }
      // The function is new, or has other arguments.
      if (is_deleted && saved.has_fields(deleted.fields)) {
        take(at_stake + " AND " + digest_of(calls.expressions(deleted.fields)) + " IN (SELECT " +
                 digest_of(saved.expressions(deleted.fields)) + saved.from() + ")",
             false);
      }
    }
  });
  return kept;
}

std::string is_kept_result(const ChainRun& run, const Relation& calls) {
  Texts conditions;
  for (const DeletedRecords& deleted : run.deleted) {
    if (const auto condition = is_deleted_call(deleted, calls)) conditions.push_back(*condition);
  }
  if (conditions.empty()) return "false";
  return "(" + kError + " IS NULL AND " + kKey + " IN (SELECT " + kKey + calls.from() + " WHERE " +
         joined(conditions, " OR ") + "))";
}

}  // namespace deltaic::frames::chains
