// Objects as entries of DuckDB's catalog.
#pragma once

#include <memory>

#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>

#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// A table or a materialized view.
class StoreTable final : public duckdb::TableCatalogEntry, public std::enable_shared_from_this<StoreTable> {
 public:
  StoreTable(duckdb::SchemaCatalogEntry& owner, duckdb::CreateTableInfo& info, const store::Object& object);

  store::ObjectId id() const { return id_; }
  const store::Definition& definition() const { return *definition_; }
  /// The store's number for one of DuckDB's column ids, or for `rowid` or `_file`.
  static std::size_t stored_column(duckdb::column_t column);

  const duckdb::ColumnList& GetColumns() const override { return columns_; }
  /// Those that `*` leaves out.
  duckdb::virtual_column_map_t GetVirtualColumns() const override;
  /// None, so that no plan depends on the rows that happen to be there.
  duckdb::unique_ptr<duckdb::BaseStatistics> GetStatistics(duckdb::ClientContext& context,
                                                           duckdb::column_t column) override;
  duckdb::TableFunction GetScanFunction(duckdb::ClientContext& context,
                                        duckdb::unique_ptr<duckdb::FunctionData>& data) override;
  duckdb::TableFunction GetScanFunction(duckdb::ClientContext& context,
                                        duckdb::unique_ptr<duckdb::FunctionData>& data,
                                        const duckdb::EntryLookupInfo& lookup) override;
  duckdb::TableStorageInfo GetStorageInfo(duckdb::ClientContext& context) override;
  /// An update fetches the old row by its id.
  void BindUpdateConstraints(duckdb::Binder& /*binder*/, duckdb::LogicalGet& /*get*/,
                             duckdb::LogicalProjection& /*projection*/, duckdb::LogicalUpdate& /*update*/,
                             duckdb::ClientContext& /*context*/) override {}

 private:
  store::ObjectId id_;
  std::shared_ptr<const store::Definition> definition_;
  duckdb::ColumnList columns_;
};

/// A table shows only its first `columns`.
std::shared_ptr<duckdb::CatalogEntry> make_entry(duckdb::ClientContext& context,
                                                 duckdb::SchemaCatalogEntry& schema,
                                                 const store::Object& object, std::size_t columns);

}  // namespace deltaic::sql
