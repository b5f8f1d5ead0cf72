#include "sql/session.hpp"

#include <cstdlib>
#include <mutex>

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/main/result_format.hpp>

#include "sql/catalog.hpp"
#include "sql/digest.hpp"
#include "sql/folds.hpp"
#include "sql/rejects.hpp"
#include "sql/scan_function.hpp"
#include "sql/spill_folder.hpp"
#include "sql/table_functions.hpp"
#include "sql/time_windows.hpp"

namespace deltaic::sql {
namespace {

duckdb::DuckDB start_duckdb() {
  duckdb::DBConfig config;
  config.SetOptionByName("autoinstall_known_extensions", duckdb::Value::BOOLEAN(false));
  const std::string spill_folder = spill_folder_name();
  config.options.temporary_directory = spill_folder;
  if (const char* limit = std::getenv("DELTAIC_MEMORY_LIMIT"); limit != nullptr && *limit != 0) {
    try {
      config.SetOptionByName("memory_limit", duckdb::Value(limit));
    } catch (const duckdb::Exception&) {
      throw QueryError(std::string("the memory limit must be a size such as 512MB or 4GiB, not ") + limit);
    }
  }
  use_store_catalog(config);
  duckdb::DuckDB started(kCatalogName, &config);
  keep_private(*started.instance, spill_folder);
  return started;
}

duckdb::unique_ptr<duckdb::QueryResult> checked(duckdb::unique_ptr<duckdb::QueryResult> result) {
  if (result->HasError()) rethrow(result->GetErrorObject());
  return result;
}

}  // namespace

struct Database::Impl {
  duckdb::DuckDB duckdb = start_duckdb();
  StoreCatalog* catalog = nullptr;
  std::mutex mutex;
  std::vector<duckdb::weak_ptr<duckdb::ClientContext>> contexts;
  std::unique_ptr<duckdb::Connection> user;
};

Database::Database() : impl_(std::make_unique<Impl>()) {
  duckdb::ExtensionLoader loader(instance(), "deltaic");
  loader.RegisterFunction(scan_function());
  register_table_functions(loader);
  register_digest(loader);
  register_folds(loader);
  register_time_windows(loader);
  register_rejects(loader);
  impl_->user = connect();
  duckdb::ClientContext& context = *impl_->user->context;
  context.RunFunctionInTransaction([&] { impl_->catalog = &StoreCatalog::of(context); });
}

Database::~Database() { impl_->catalog->show(nullptr); }

duckdb::DatabaseInstance& Database::instance() { return *impl_->duckdb.instance; }

StoreCatalog& Database::catalog() { return *impl_->catalog; }

duckdb::Connection& Database::user() { return *impl_->user; }

std::unique_ptr<duckdb::Connection> Database::connect() {
  auto connection = std::make_unique<duckdb::Connection>(impl_->duckdb);
  const std::lock_guard lock(impl_->mutex);
  std::erase_if(impl_->contexts, [](const auto& context) { return context.expired(); });
  impl_->contexts.emplace_back(connection->context);
  return connection;
}

void Database::show(store::Transaction* transaction) { impl_->catalog->show(transaction); }

store::Transaction& Database::transaction() const { return impl_->catalog->transaction(); }

void Database::interrupt() {
  const std::lock_guard lock(impl_->mutex);
  for (const auto& weak : impl_->contexts) {
    if (const auto context = weak.lock()) context->Interrupt();
  }
}

void Database::clear_interrupt() {
  const std::lock_guard lock(impl_->mutex);
  for (const auto& weak : impl_->contexts) {
    if (const auto context = weak.lock()) context->ClearInterrupt();
  }
}

duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection, const std::string& statement) {
  return checked(connection.Query(statement));
}

duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection,
                                            duckdb::unique_ptr<duckdb::SQLStatement> statement) {
  return checked(connection.Query(std::move(statement)));
}

duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         const std::string& statement) {
  return checked(connection.context->Query(statement, duckdb::ChunkFormat::BufferManaged()));
}

duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         duckdb::unique_ptr<duckdb::SQLStatement> statement) {
  return checked(connection.context->Query(std::move(statement), duckdb::ChunkFormat::BufferManaged()));
}

}  // namespace deltaic::sql
