#include "sql/catalog.hpp"

#include <list>

#include <duckdb/main/attached_database.hpp>
#include <duckdb/parser/parsed_data/attach_info.hpp>
#include <duckdb/parser/parsed_data/create_index_info.hpp>
#include <duckdb/parser/parsed_data/create_schema_info.hpp>
#include <duckdb/parser/parsed_data/drop_info.hpp>
#include <duckdb/storage/database_size.hpp>
#include <duckdb/storage/storage_extension.hpp>
#include <duckdb/transaction/transaction.hpp>
#include <duckdb/transaction/transaction_manager.hpp>

#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/planner/operator/logical_alter.hpp>
#include "sql/action.hpp"
#include "sql/definitions.hpp"
#include "sql/entries.hpp"
#include "sql/indexes.hpp"
#include "sql/schema.hpp"
#include "sql/session.hpp"

namespace deltaic::sql {
namespace {

constexpr const char* kStorageType = "deltaic";

/// A connection commits and rolls back the store, so these transactions only satisfy DuckDB.
class EmptyTransactions final : public duckdb::TransactionManager {
 public:
  using duckdb::TransactionManager::TransactionManager;

  duckdb::Transaction& StartTransaction(duckdb::ClientContext& context) override {
    const std::lock_guard lock(mutex_);
    return open_.emplace_back(*this, context);
  }
  duckdb::ErrorData CommitTransaction(duckdb::ClientContext& /*context*/,
                                      duckdb::Transaction& transaction) override {
    RollbackTransaction(transaction);
    return {};
  }
  void RollbackTransaction(duckdb::Transaction& transaction) override {
    const std::lock_guard lock(mutex_);
    open_.remove_if([&](const duckdb::Transaction& open) { return &open == &transaction; });
  }
  void Checkpoint(duckdb::ClientContext& /*context*/, bool /*force*/) override {}

 private:
  std::mutex mutex_;
  std::list<duckdb::Transaction> open_;
};

duckdb::unique_ptr<duckdb::Catalog> attach(duckdb::optional_ptr<duckdb::StorageExtensionInfo> /*extension*/,
                                           duckdb::ClientContext& /*context*/,
                                           duckdb::AttachedDatabase& database, const std::string& name,
                                           duckdb::AttachInfo& /*info*/, duckdb::AttachOptions& /*options*/) {
  if (name != kCatalogName) throw duckdb::NotImplementedException("a store cannot be attached to another");
  return duckdb::make_uniq<StoreCatalog>(database);
}

duckdb::unique_ptr<duckdb::TransactionManager> make_transaction_manager(
    duckdb::optional_ptr<duckdb::StorageExtensionInfo> /*extension*/, duckdb::AttachedDatabase& database,
    duckdb::Catalog& /*catalog*/) {
  return duckdb::make_uniq<EmptyTransactions>(database);
}

bool is_default_schema(const duckdb::Identifier& name) { return name == store::kDefaultSchema; }

}  // namespace

StoreCatalog::StoreCatalog(duckdb::AttachedDatabase& database) : duckdb::Catalog(database) {}

StoreCatalog::~StoreCatalog() = default;

StoreCatalog& StoreCatalog::of(duckdb::ClientContext& context) {
  return GetCatalog(context, kCatalogName).Cast<StoreCatalog>();
}

StoreSchema& StoreCatalog::schema_named(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto& schema = schemas_[duckdb::StringUtil::Lower(name)];
  if (!schema) {
    duckdb::CreateSchemaInfo info;
    info.SetSchema(duckdb::Identifier(name));
    schema = std::make_unique<StoreSchema>(*this, info);
  }
  return *schema;
}

duckdb::DatabaseSize StoreCatalog::GetDatabaseSize(duckdb::ClientContext& /*context*/) { return {}; }

duckdb::optional_ptr<duckdb::CatalogEntry> StoreCatalog::CreateSchema(
    duckdb::CatalogTransaction catalog_transaction, duckdb::CreateSchemaInfo& info) {
  const auto existing =
      GetSchema(catalog_transaction, info.SchemaName(), duckdb::OnEntryNotFound::RETURN_NULL);
  if (existing && info.on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT) return nullptr;
  if (existing) throw duckdb::CatalogException("a schema named %s already exists", info.SchemaName());
  const std::string& name = info.SchemaName().GetIdentifierName();
  called_by_duckdb([&] {
    transaction_of(catalog_transaction.GetContext()).create({.kind = store::Schema{}, .name = {"", name}});
  });
  return &schema_named(name);
}

duckdb::optional_ptr<duckdb::SchemaCatalogEntry> StoreCatalog::LookupSchema(
    duckdb::CatalogTransaction transaction, const duckdb::EntryLookupInfo& lookup,
    duckdb::OnEntryNotFound if_not_found) {
  const duckdb::Identifier& name = lookup.GetEntryIdentifier();
  if (is_default_schema(name)) return &schema_named(store::kDefaultSchema);
  if (const Session* session =
          transaction.HasContext() ? Session::showing(transaction.GetContext()) : nullptr) {
    if (const auto schema =
            session->transaction().find({"", name.GetIdentifierName()}, store::Category::kSchema)) {
      return &schema_named(schema->name());
    }
  }
  if (if_not_found == duckdb::OnEntryNotFound::RETURN_NULL) return nullptr;
  throw duckdb::CatalogException(lookup.GetErrorContext(), "Schema with name %s does not exist!", name);
}

void StoreCatalog::ScanSchemas(duckdb::ClientContext& context,
                               std::function<void(duckdb::SchemaCatalogEntry&)> callback) {
  callback(schema_named(store::kDefaultSchema));
  if (Session::showing(context) == nullptr) return;
  for (const auto& [id, object] : store::Objects(transaction_of(context).savepoint()->objects)) {
    if (object->category() == store::Category::kSchema) callback(schema_named(object->name()));
  }
}

void StoreCatalog::DropSchema(duckdb::ClientContext& context, duckdb::DropInfo& info) {
  const duckdb::Identifier& name = info.GetQualifiedName().Name();
  if (is_default_schema(name)) throw duckdb::CatalogException("the schema %s cannot be dropped", name);
  if (!GetSchema(context, name, info.if_not_found)) return;
  called_by_duckdb([&] {
    drop_object(transaction_of(context),
                *transaction_of(context).find({"", name.GetIdentifierName()}, store::Category::kSchema),
                info.cascade);
  });
}

duckdb::unique_ptr<duckdb::LogicalOperator> StoreCatalog::BindCreateIndex(
    duckdb::Binder& /*binder*/, duckdb::CreateStatement& statement, duckdb::TableCatalogEntry& table,
    duckdb::unique_ptr<duckdb::LogicalOperator> /*plan*/) {
  const std::shared_ptr<duckdb::CreateInfo> info(statement.info->Copy().release());
  return plan_action([id = table.Cast<StoreTable>().id(), info](duckdb::ClientContext& context) {
    create_index(context, id, info->Cast<duckdb::CreateIndexInfo>());
  });
}

duckdb::unique_ptr<duckdb::LogicalOperator> StoreCatalog::BindAlterAddIndex(
    duckdb::Binder& /*binder*/, duckdb::TableCatalogEntry& /*table*/,
    duckdb::unique_ptr<duckdb::LogicalOperator> /*plan*/,
    duckdb::unique_ptr<duckdb::CreateIndexInfo> /*index*/, duckdb::unique_ptr<duckdb::AlterTableInfo> alter) {
  return duckdb::make_uniq<duckdb::LogicalAlter>(duckdb::unique_ptr<duckdb::AlterInfo>(std::move(alter)));
}

void use_store_catalog(duckdb::DBConfig& config) {
  auto extension = duckdb::make_shared_ptr<duckdb::StorageExtension>();
  extension->attach = attach;
  extension->create_transaction_manager = make_transaction_manager;
  duckdb::StorageExtension::Register(config, kStorageType, std::move(extension));
  config.options.database_type = kStorageType;
}

}  // namespace deltaic::sql
