// `CREATE INDEX` and `UNIQUE`, as DuckDB sees them.
#pragma once

#include <duckdb/parser/parsed_data/create_index_info.hpp>
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// An index, by its table and its place among that table's.
struct IndexPlace {
  store::ObjectPtr table;
  std::size_t number = 0;

  const store::DeclaredIndex& index() const { return table->definition->indexes[number]; }
};

/// Those of a schema that have names.
std::vector<IndexPlace> indexes_in(const store::Transaction& transaction, const std::string& schema);
std::optional<IndexPlace> find_index(const store::Transaction& transaction, const store::Name& name);

std::shared_ptr<duckdb::CatalogEntry> make_index_entry(duckdb::ClientContext& context,
                                                       duckdb::SchemaCatalogEntry& schema,
                                                       const IndexPlace& place);

/// These run inside a statement of the context.
void create_index(duckdb::ClientContext& context, store::ObjectId id, const duckdb::CreateIndexInfo& info);
void drop_index(store::Transaction& transaction, const IndexPlace& place);

/// Whether the store has that index already. One that only has its name is dropped, unless it has `IF NOT
/// EXISTS`.
bool keep_if_same(duckdb::ClientContext& context, const duckdb::CreateIndexInfo& info);

/// The SQL of each part of its key.
std::vector<std::string> key_parts(const store::Definition& table, const store::DeclaredIndex& index);

}  // namespace deltaic::sql
