#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "database/odd_rows.hpp"
#include "views/views.hpp"
#include "sql/session.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::database {

class Connections;

/// One open store and its transaction. For one thread at a time, except `interrupt`.
class Connection {
 public:
  Connection(const std::filesystem::path& folder, bool read_only, FileSystem& files = FileSystem::local());
  ~Connection();

  enum class Intent : std::uint8_t {
    /// It takes the writer's lock only if it comes to write.
    kMayWrite,
    /// It takes the lock first, so no other process can commit between its start and its first write.
    kWrites,
  };

  /// Runs `body` as one statement: in the open transaction, or else in its own, which it commits. If it
  /// throws, nothing of it stays, an open transaction can only be rolled back, and the error is one of our
  /// classes.
  void run(Intent intent, const std::function<void(store::Transaction&)>& body);

  /// Runs `body`, which may run many statements, as one: views need to fit their inputs only at its end.
  void run_as_one(const std::function<void()>& body);

  void begin();
  void commit();
  void roll_back();
  bool in_transaction() const { return is_explicit_; }
  /// The newest committed one, or the one at which the open transaction began.
  store::Version version();

  /// Adds a line to `deltaic_history()` when the transaction commits.
  void log_refresh(store::RefreshEntry entry) { refreshes_.push_back(std::move(entry)); }

  void interrupt();
  void clear_interrupt();

  sql::Database& database() { return database_; }
  duckdb::ClientContext& context() { return *database_.user().context; }
  store::Storage& storage() { return storage_; }
  views::Views& views() { return *views_; }
  Connections& connections() { return *connections_; }

  /// Names the object that is being worked on from now on.
  void work_on(const std::string& object);
  /// Safe from any thread.
  Activity activity();

  /// Tells the user something once, from any thread.
  void warn(const std::string& message);
  /// Tells of the rows that commits have rejected, or found too far ahead. Each commit does, unless a `Tally`
  /// lives.
  void tell_of_odd_rows();
  /// Adds those up over the commits of one run, and tells of them at its end.
  class Tally {
   public:
    explicit Tally(Connection& connection) : connection_(connection) { ++connection.tallies_; }
    Tally(const Tally&) = delete;
    Tally& operator=(const Tally&) = delete;
    ~Tally();

   private:
    Connection& connection_;
  };

  /// Hears those warnings, if it is set.
  std::function<void(const std::string&)> on_warning;

  /// Set by `begin_trial`.
  bool is_trial = false;

 private:
  void start();
  void run_statement(const std::function<void(store::Transaction&)>& body);
  void finish();
  void end();

  sql::Database database_;
  store::Storage storage_;
  std::unique_ptr<views::Views> views_;
  std::unique_ptr<Connections> connections_;
  std::mutex activity_mutex_;
  std::string active_object_;
  std::mutex warning_;
  std::set<std::string> warned_;
  OddRows odd_rows_;
  int tallies_ = 0;
  std::unique_ptr<store::Transaction> transaction_;
  std::vector<store::RefreshEntry> refreshes_;
  bool is_explicit_ = false;
  bool is_aborted_ = false;
  bool checks_readers_ = true;
};

}  // namespace deltaic::database
