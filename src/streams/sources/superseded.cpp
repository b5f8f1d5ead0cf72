#include "streams/sources/superseded.hpp"

#include "store/rows/exact_cast.hpp"

namespace deltaic::streams {

store::ObjectPtr superseded_table(store::Transaction& transaction, store::ObjectId source,
                                  sql::SideTable table, bool creates) {
  const store::ObjectPtr owner = transaction.get(source);
  const store::Timing& timing = owner->kind().timing();
  store::Definition wanted{.kind = store::Table{.timing = timing.expire_after != 0 ? timing : store::Timing{},
                                                .history = {.versions = 1}},
                           .name = sql::side_table_name(table, source),
                           .implied_key = owner->definition->primary_key};
  const store::ObjectPtr found = transaction.find(wanted.name);
  if (!found && !creates) return nullptr;
  for (const store::Column& column : owner->definition->columns)
    wanted.columns.push_back({.name = column.name, .type = column.type, .backfill = column.backfill});
  if (!found) return transaction.get(transaction.create(std::move(wanted)));
  transaction.set_columns(found->id, wanted.columns, true);
  transaction.edit_definition(found->id,
                              [&](store::Definition& definition) { definition.kind = wanted.kind; });
  return transaction.get(found->id);
}

bool all_values_fit(store::Transaction& transaction, const store::Object& source, std::size_t column,
                    const duckdb::LogicalType& type) {
  return store::values_fit(transaction, source, column, type) &&
         std::ranges::all_of(kSupersededTables, [&](sql::SideTable table) {
           const store::ObjectPtr rows = superseded_table(transaction, source.id, table, false);
           return !rows || store::values_fit(transaction, *rows, column, type);
         });
}

}  // namespace deltaic::streams
