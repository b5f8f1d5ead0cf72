#pragma once

#include <list>
#include <memory>
#include <string>

#include <duckdb.hpp>

#include "sql/errors.hpp"
#include "sql/instance.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

class Confinement;

/// One user's connections to DuckDB. They see the store transaction that it shows, as that is at the moment,
/// whatever DuckDB transaction they are in. For one thread at a time, and the workers of its queries.
class Session {
 public:
  explicit Session(duckdb::DatabaseInstance& duckdb);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// The session that a context works for, or null.
  static Session* find(duckdb::ClientContext& context);
  /// The same, if it shows a transaction.
  static Session* showing(duckdb::ClientContext& context);
  /// The same, and otherwise an error of DuckDB's.
  static Session& of(duckdb::ClientContext& context);

  /// The connection that runs the user's statements, and holds their settings and temporary objects.
  duckdb::Connection& user() { return user_; }
  duckdb::ClientContext& context() const { return *user_.context; }
  /// A further connection, with default settings.
  std::unique_ptr<duckdb::Connection> connect();
  /// Makes any connection one of these, and lets it go again.
  void attach(duckdb::Connection& connection);
  void detach(duckdb::Connection& connection);

  /// Null between transactions.
  void show(store::Transaction* transaction);
  store::Transaction& transaction() const { return *transaction_; }

  /// The entry for a table, view, macro or type, which lasts at least until the next `show`.
  std::shared_ptr<duckdb::CatalogEntry> entry_for(duckdb::ClientContext& context, const store::Object& object,
                                                  std::optional<std::size_t> column_limit = {});

  /// Has any other entry last as long.
  duckdb::CatalogEntry& keep(std::shared_ptr<duckdb::CatalogEntry> entry);

  /// Stops the query of each of its connections. Safe from any thread.
  void interrupt();
  void clear_interrupt();

  /// While it lives, `watch` sees the plan of each query before that is optimized.
  class Watching {
   public:
    using Watch = std::function<void(duckdb::LogicalOperator&)>;
    Watching(Session& session, Watch watch)
        : watches_(session.watches_), place_(watches_->insert(watches_->end(), std::move(watch))) {}
    Watching(const Watching&) = delete;
    Watching& operator=(const Watching&) = delete;
    ~Watching() { watches_->erase(place_); }

   private:
    std::shared_ptr<std::list<Watch>> watches_;
    std::list<Watch>::iterator place_;
  };
  bool is_watched() const { return !watches_->empty(); }
  void show_to_watchers(duckdb::LogicalOperator& plan) const;

  /// The rows of an `INSERT` into this table are its whole new state.
  store::ObjectId synced_table = 0;
  /// Set for a client that may reach nothing but the store. It must outlive the session.
  std::atomic<const Confinement*> confinement = nullptr;

 private:
  struct CachedEntry {
    std::shared_ptr<const store::Definition> definition;
    std::shared_ptr<duckdb::CatalogEntry> entry;
  };

  duckdb::Connection user_;
  store::Transaction* transaction_ = nullptr;
  std::shared_ptr<std::list<Watching::Watch>> watches_ = std::make_shared<std::list<Watching::Watch>>();

  std::mutex contexts_mutex_;
  std::vector<duckdb::weak_ptr<duckdb::ClientContext>> contexts_;

  std::recursive_mutex entries_mutex_;
  /// By object and number of columns.
  std::map<std::pair<store::ObjectId, std::size_t>, CachedEntry> entries_;
  std::size_t next_sweep_ = 0;
  /// Replaced entries, to which the running statement may still refer.
  std::vector<std::shared_ptr<duckdb::CatalogEntry>> retired_;
};

inline store::Transaction& transaction_of(duckdb::ClientContext& context) {
  return Session::of(context).transaction();
}

/// Gives `to` the settings and variables of `from`.
void copy_settings(const duckdb::ClientContext& from, duckdb::ClientContext& to);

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
