#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "database/connection.hpp"

namespace deltaic::wire {

/// One client's settings: PostgreSQL's, and those of DuckDB's that it may change. As in PostgreSQL, they are
/// a part of its transaction. Mistakes are `Refusal`s. `get` and `set` are safe from any thread.
class Settings {
 public:
  Settings(const std::string& user, bool is_read_only);

  static bool knows(const std::string& name);

  std::string get(duckdb::ClientContext& context, const std::string& name) const;
  std::map<std::string, std::string> all(duckdb::ClientContext& context) const;
  /// Without a value, it is what it was at the login. One that `is_local` ends with the transaction.
  void set(const std::string& name, const std::optional<std::string>& value, bool is_local = false);
  void reset_all();
  /// What has been set so far is what a reset gives.
  void keep_as_defaults() { defaults_ = state_.lasting; }

  struct State {
    std::map<std::string, std::string> lasting;
    std::map<std::string, std::string> local;
  };
  const State& state() const { return state_; }
  void restore(State state);
  void end_transaction();

  /// Gives DuckDB those of its own that have changed. One that it refuses is as before.
  void apply(database::Connection& connection);
  /// The same for a connection that has none of them yet.
  void apply_all(database::Connection& connection);
  /// Appends a message for each that drivers follow, unless they know its value.
  void report(duckdb::ClientContext& context, std::string& out);

  /// Zero is none.
  std::chrono::milliseconds statement_timeout() const { return statement_timeout_; }
  std::chrono::milliseconds idle_timeout() const { return idle_timeout_; }
  /// These two are of the transaction. Under `READ COMMITTED`, each statement takes a new snapshot.
  bool reads_only() const { return reads_only_; }
  bool keeps_snapshot() const { return keeps_snapshot_; }

 private:
  std::optional<std::string> chosen(const std::string& key) const;
  void note_change();

  mutable std::recursive_mutex mutex_;
  std::map<std::string, std::string> fixed_;
  std::map<std::string, std::string> defaults_;
  State state_;
  std::map<std::string, std::string> applied_;
  std::map<std::string, std::string> reported_;
  bool is_applied_ = true;
  bool is_reported_ = false;
  std::chrono::milliseconds statement_timeout_{};
  std::chrono::milliseconds idle_timeout_{};
  bool reads_only_ = false;
  bool keeps_snapshot_ = false;
};

}  // namespace deltaic::wire
