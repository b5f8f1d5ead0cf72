// Making, finding and dropping objects on behalf of statements. Mistakes are thrown as our own errors.
#pragma once

#include <duckdb/parser/parsed_data/create_table_info.hpp>

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// SQL for a name, which no temporary table or setting can give another meaning.
std::string qualified(const store::Name& name);

/// The object with this name, among those that share names with `kind`, or a `QueryError`.
store::ObjectPtr require(const store::Transaction& transaction, const store::Name& name,
                         store::Category kind = store::Category::kTable);
/// The same for a table or a materialized view.
store::ObjectPtr require_rows(const store::Transaction& transaction, const store::Name& name);
void expect_kind(const store::Object& object, store::Category kind);

/// Whether lists of a store's objects show it: tables, sources, materialized views, sinks and failed runs.
inline bool is_listed(const store::Object& object) {
  if (object.kind().is<store::FailedRun>()) return true;
  return (store::has_rows(object.category()) || object.category() == store::Category::kSink) &&
         !object.definition->name.schema.empty();
}

/// Refuses what a store cannot enforce.
store::Definition table_definition(duckdb::ClientContext& context, const store::Name& name,
                                   const duckdb::CreateTableInfo& info);

/// The numbers of the columns in a list of names with commas between them.
std::vector<std::size_t> shard_key_named(const store::Definition& table, const std::string& names);

/// A table that is being created. Until it is finished, the one that it replaces can still be read by its id.
struct NewTable {
  store::ObjectId id = 0;
  store::ObjectId replaced = 0;
};
NewTable begin_table(store::Transaction& transaction, store::Definition definition, bool or_replace);
void finish_table(store::Transaction& transaction, const NewTable& table);

/// Its readers, or a schema's objects, go with it if `cascade`, and are otherwise a `ConflictError`.
void drop_object(store::Transaction& transaction, const store::Object& object, bool cascade);

/// The key of the note in which a pipeline keeps the statement that made an object. It goes with the object.
std::string script_note(store::Category kind, const store::Name& name);
void forget_script_note(store::Transaction& transaction, const store::Object& object);

}  // namespace deltaic::sql
