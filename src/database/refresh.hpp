#pragma once

#include <optional>
#include <set>
#include <vector>

#include "database/connection.hpp"

namespace deltaic::database {

struct RefreshRequest {
  /// Only this and what it reads.
  std::optional<store::Name> name;
  bool full = false;
  bool feeds_sinks = true;
  bool only_sinks = false;
  /// Leaves the views alone if no source has moved.
  bool needs_news = false;
};

/// The objects that a refresh takes in.
struct RefreshScope {
  /// Of the definitions that it was found from.
  std::uint64_t stamp = 0;
  /// In the order of their dependencies, with each one's place in that.
  std::vector<store::ObjectId> views;
  std::unordered_map<store::ObjectId, std::size_t> places;
  /// For each view, the report that it has nothing to do.
  std::vector<RefreshReport> skipped;
  std::vector<store::ObjectId> sources;
  std::vector<store::ObjectId> sinks;
};

/// One `REFRESH`, in rounds. Each reads a bounded amount from the sources, commits it together with the work
/// of the readers that must keep pace, and then feeds the sinks. The last brings every view up to date.
///
/// An object that fails keeps its rows and holds back its readers. The rest go on.
class RefreshRun {
 public:
  RefreshRun(Connection& connection, RefreshRequest request)
      : connection_(connection), request_(std::move(request)) {}

  /// False if that was the last.
  bool round();
  /// Runs all the rounds. Failures are thrown once the rest is committed.
  void finish();
  void throw_first_failure() const;
  /// Sources, then views, then sinks.
  std::vector<const RefreshReport*> reports() const;
  bool has_read_rows() const;
  std::uint64_t rows_read_by(store::ObjectId id) const {
    return reports_.contains(id) ? reports_.at(id).rows_in : 0;
  }

 private:
  void find_scope(const store::Transaction& transaction);
  /// The views in scope that may have work, in order.
  std::vector<store::ObjectId> due_views(const store::Transaction& transaction) const;
  /// Whether any source moved.
  bool read_sources(store::Transaction& transaction);
  void refresh_views(store::Transaction& transaction, const std::vector<store::ObjectId>& views,
                     bool may_rebuild);
  void refresh_in_turn(store::Transaction& transaction, store::ObjectId id, bool may_rebuild);
  void expire(store::Transaction& transaction);
  void feed_sinks();
  /// Runs one object's work under a savepoint of its own.
  void attempt(store::Transaction& transaction, store::ObjectId id,
               const std::function<RefreshReport()>& work);
  void note_failure(store::Transaction& transaction, store::ObjectId id, const Error& error);
  void add_report(store::ObjectId id, const RefreshReport& report);

  Connection& connection_;
  RefreshRequest request_;
  bool is_first_round_ = true;
  store::ObjectId named_ = 0;
  std::shared_ptr<const RefreshScope> scope_;
  /// The sources that have been begun, and those that have been read to their end.
  std::set<store::ObjectId> begun_;
  std::set<store::ObjectId> ended_;
  std::set<store::ObjectId> held_;
  std::exception_ptr first_error_;
  std::map<store::ObjectId, RefreshReport> reports_;
};

std::vector<RefreshReport> refresh(Connection& connection, const std::optional<store::Name>& name, bool full);

/// A refresh inside a transaction cannot do this, as sinks get only what is committed.
std::vector<RefreshReport> feed_sinks(Connection& connection);

/// Brings the views with `refresh = 'on_commit'` up to date. Any failure is thrown at once.
void refresh_on_commit(Connection& connection, store::Transaction& transaction);

}  // namespace deltaic::database
