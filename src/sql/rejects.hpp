/// The rows that an object turned away, which `rejects('name')` shows. They are in a table of their own that
/// belongs to no schema, so that no statement can name it.
#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// Null until `make_rejects_table` has been called.
store::ObjectPtr find_rejects_table(const store::Transaction& transaction, store::ObjectId owner);
/// Its columns are `reason`, `position`, `record` (JSON) and `_version`.
/// Null unless this is such a table.
store::ObjectPtr owner_of_rejects(const store::Transaction& transaction, const store::Object& table);
void hand_over_rejects(store::Transaction& transaction, store::ObjectId from, store::ObjectId to);
store::ObjectId make_rejects_table(store::Transaction& transaction, store::ObjectId owner);

void register_rejects(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
