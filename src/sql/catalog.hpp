#pragma once

#include <map>
#include <memory>
#include <mutex>

#include <duckdb/catalog/catalog.hpp>

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

class StoreSchema;

/// The store as a catalog of DuckDB's. It keeps nothing of its own: entries are made from the objects of the
/// transaction that it shows, and statements change that transaction. DuckDB's own commit does nothing here.
class StoreCatalog final : public duckdb::Catalog {
 public:
  explicit StoreCatalog(duckdb::AttachedDatabase& database);
  ~StoreCatalog() override;
  static StoreCatalog& of(duckdb::ClientContext& context);

  /// With none, the catalog is empty.
  void show(store::Transaction* transaction);
  store::Transaction& transaction() const;
  bool is_shown() const { return transaction_ != nullptr; }

  /// The entry for a table, view, macro or type, which lasts at least until the next `show`.
  std::shared_ptr<duckdb::CatalogEntry> entry_for(duckdb::ClientContext& context, const store::Object& object,
                                                  std::optional<std::size_t> column_limit = {});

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

  /// While one lives, the rows of an `INSERT` into its table are that table's whole new state.
  class Syncing {
   public:
    Syncing(StoreCatalog& catalog, store::ObjectId table) : catalog_(catalog) {
      catalog.synced_table_ = table;
    }
    Syncing(const Syncing&) = delete;
    Syncing& operator=(const Syncing&) = delete;
    ~Syncing() { catalog_.synced_table_ = 0; }

   private:
    StoreCatalog& catalog_;
  };

 private:
  struct CachedEntry {
    std::shared_ptr<const store::Definition> definition;
    std::shared_ptr<duckdb::CatalogEntry> entry;
  };
  void DropSchema(duckdb::ClientContext& context, duckdb::DropInfo& info) override;
  StoreSchema& schema_named(const std::string& name);

  store::Transaction* transaction_ = nullptr;
  store::ObjectId synced_table_ = 0;
  std::recursive_mutex mutex_;
  std::map<std::string, std::unique_ptr<StoreSchema>> schemas_;
  /// By object and number of columns.
  std::map<std::pair<store::ObjectId, std::size_t>, CachedEntry> entries_;
  /// Replaced entries, to which the running statement may still refer.
  std::vector<std::shared_ptr<duckdb::CatalogEntry>> retired_;
};

/// Makes the main database of an instance a `StoreCatalog`. Give `kCatalogName` as its path.
void use_store_catalog(duckdb::DBConfig& config);

}  // namespace deltaic::sql
