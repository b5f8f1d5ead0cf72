#pragma once

#include <map>
#include <memory>
#include <mutex>

#include <duckdb/catalog/catalog.hpp>

#include "sql/session.hpp"

namespace deltaic::sql {

class StoreSchema;

/// The store as a catalog of DuckDB's. It keeps nothing of its own: entries are made from the objects of the
/// transaction that a session shows, and statements change that transaction. DuckDB's own commit does nothing
/// here.
class StoreCatalog final : public duckdb::Catalog {
 public:
  explicit StoreCatalog(duckdb::AttachedDatabase& database);
  ~StoreCatalog() override;
  static StoreCatalog& of(duckdb::ClientContext& context);

  /// Whether or not any transaction has it.
  StoreSchema& schema_named(const std::string& name);

  void Initialize(bool /*load_builtin*/) override {}
  std::string GetCatalogType() override { return "deltaic"; }
  bool InMemory() override { return false; }
  std::string GetDBPath() override { return {}; }
  bool SupportsTimeTravel() const override { return true; }
  duckdb::DatabaseSize GetDatabaseSize(duckdb::ClientContext& context) override;
  duckdb::ErrorData SupportsCreateTable(duckdb::BoundCreateTableInfo& /*info*/) override { return {}; }

  duckdb::optional_ptr<duckdb::CatalogEntry> CreateSchema(duckdb::CatalogTransaction transaction,
                                                          duckdb::CreateSchemaInfo& info) override;
  duckdb::optional_ptr<duckdb::SchemaCatalogEntry> LookupSchema(
      duckdb::CatalogTransaction transaction, const duckdb::EntryLookupInfo& lookup,
      duckdb::OnEntryNotFound if_not_found) override;
  void ScanSchemas(duckdb::ClientContext& context,
                   std::function<void(duckdb::SchemaCatalogEntry&)> callback) override;
  duckdb::unique_ptr<duckdb::LogicalOperator> BindCreateIndex(
      duckdb::Binder& binder, duckdb::CreateStatement& statement, duckdb::TableCatalogEntry& table,
      duckdb::unique_ptr<duckdb::LogicalOperator> plan) override;
  duckdb::unique_ptr<duckdb::LogicalOperator> BindAlterAddIndex(
      duckdb::Binder& binder, duckdb::TableCatalogEntry& table,
      duckdb::unique_ptr<duckdb::LogicalOperator> plan, duckdb::unique_ptr<duckdb::CreateIndexInfo> index,
      duckdb::unique_ptr<duckdb::AlterTableInfo> alter) override;

  // These are in write_plans.cpp.
  using duckdb::Catalog::PlanDelete;
  using duckdb::Catalog::PlanUpdate;
  using Planner = duckdb::PhysicalPlanGenerator;
  using Plan = duckdb::PhysicalOperator;
  Plan& PlanCreateTableAs(duckdb::ClientContext& context, Planner& planner, duckdb::LogicalCreateTable& op,
                          Plan& input) override;
  Plan& PlanInsert(duckdb::ClientContext& context, Planner& planner, duckdb::LogicalInsert& op,
                   duckdb::optional_ptr<Plan> input) override;
  Plan& PlanDelete(duckdb::ClientContext& context, Planner& planner, duckdb::LogicalDelete& op,
                   Plan& input) override;
  Plan& PlanUpdate(duckdb::ClientContext& context, Planner& planner, duckdb::LogicalUpdate& op,
                   Plan& input) override;
  Plan& PlanMergeInto(duckdb::ClientContext& context, Planner& planner, duckdb::LogicalMergeInto& op,
                      Plan& input) override;

 private:
  void DropSchema(duckdb::ClientContext& context, duckdb::DropInfo& info) override;

  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<StoreSchema>> schemas_;
};

/// Makes the main database of an instance a `StoreCatalog`. Give `kCatalogName` as its path.
void use_store_catalog(duckdb::DBConfig& config);

}  // namespace deltaic::sql
