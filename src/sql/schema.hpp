#pragma once

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

class StoreCatalog;

/// One schema of the store, through which DuckDB finds, creates, alters and drops objects.
class StoreSchema final : public duckdb::SchemaCatalogEntry {
 public:
  StoreSchema(StoreCatalog& owner, duckdb::CreateSchemaInfo& info);

  using Entry = duckdb::optional_ptr<duckdb::CatalogEntry>;
  using Visitor = std::function<void(duckdb::CatalogEntry&)>;

  Entry LookupEntry(duckdb::CatalogTransaction transaction, const duckdb::EntryLookupInfo& lookup) override;
  using duckdb::SchemaCatalogEntry::Scan;
  void Scan(duckdb::ClientContext& context, duckdb::CatalogType entry_type, const Visitor& visit) override;
  /// Entries cannot be made without a context, so this finds none.
  void Scan(duckdb::CatalogType /*entry_type*/, const Visitor& /*visit*/) override {}

  Entry CreateTable(duckdb::CatalogTransaction transaction, duckdb::BoundCreateTableInfo& info) override;
  Entry CreateView(duckdb::CatalogTransaction transaction, duckdb::CreateViewInfo& info) override;
  Entry CreateFunction(duckdb::CatalogTransaction transaction, duckdb::CreateFunctionInfo& info) override;
  Entry CreateType(duckdb::CatalogTransaction transaction, duckdb::CreateTypeInfo& info) override;
  Entry CreateSequence(duckdb::CatalogTransaction transaction, duckdb::CreateSequenceInfo& info) override;
  Entry CreateIndex(duckdb::CatalogTransaction transaction, duckdb::CreateIndexInfo& info,
                    duckdb::TableCatalogEntry& table) override;
  void DropEntry(duckdb::ClientContext& context, duckdb::DropInfo& info) override;
  void Alter(duckdb::CatalogTransaction transaction, duckdb::AlterInfo& info) override;

 private:
  store::Name name_of(const duckdb::Identifier& entry) const;
  /// Creates or replaces an object that has no rows.
  Entry define(duckdb::ClientContext& context, const duckdb::CreateInfo& info, store::Definition definition);
};

}  // namespace deltaic::sql
