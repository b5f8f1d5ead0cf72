#pragma once

#include <memory>
#include <string>

#include <duckdb.hpp>

#include "sql/errors.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// The name under which DuckDB knows the store's catalog.
inline constexpr const char* kCatalogName = "store";

class StoreCatalog;

/// One DuckDB instance, whose default catalog shows a store transaction. Every connection sees the same one
/// as it is at that moment, whatever DuckDB transaction the connection is in.
class Database {
 public:
  Database();
  ~Database();

  duckdb::DatabaseInstance& instance();
  StoreCatalog& catalog();
  /// The connection that runs the user's statements, and holds their settings.
  duckdb::Connection& user();
  /// A further connection, with default settings. Destroy it before this object.
  std::unique_ptr<duckdb::Connection> connect();

  /// Sets the transaction that the catalog shows; null between statements.
  void show(store::Transaction* transaction);
  store::Transaction& transaction() const;

  /// Stops the query of every connection. Safe from any thread.
  void interrupt();
  void clear_interrupt();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Runs a statement to its end, and throws its error as one of our classes. Read rows with `Collection()`.
duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection, const std::string& statement);
duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection,
                                            duckdb::unique_ptr<duckdb::SQLStatement> statement);

/// The same for rows that may be many. They count against `memory_limit` and can spill, and so the result
/// cannot outlive the database.
duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         const std::string& statement);
duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         duckdb::unique_ptr<duckdb::SQLStatement> statement);

}  // namespace deltaic::sql
