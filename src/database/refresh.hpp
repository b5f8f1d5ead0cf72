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
  /// For the end of a transaction, inside which no sink is fed.
  bool only_sinks = false;
  /// Leaves the views alone if no source has moved, and the clock has made nothing due.
  bool needs_news = false;
  /// For a follower: what goes by the clock waits until it is due.
  bool is_paced = false;
  /// In place of a name: only these and what they read.
  std::vector<store::ObjectId> roots;
  /// Sources that are taken as they are.
  std::set<store::ObjectId> unread;
  /// Lets no row expire or pass, as a reader is yet to be defined.
  bool holds_rows = false;
  /// Only a refresh of everything does.
  bool checks_tests = true;

  bool is_for_all() const { return !name && roots.empty(); }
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
  /// These are among the views.
  std::vector<store::ObjectId> tests;
};

/// One `REFRESH`, in rounds. Each reads a bounded amount from the sources, commits it together with the work
/// of the readers that must keep pace, and then feeds the sinks. The last brings every view up to date.
///
/// An object that fails keeps its rows and holds back its readers. The rest go on.
///
/// A test can only judge whole inputs. So with a strict one all rounds are one commit, which its violations
/// hold back.
class RefreshRun {
 public:
  RefreshRun(Connection& connection, RefreshRequest request)
      : connection_(connection), request_(std::move(request)), ended_(request_.unread) {}

  /// False if that was the last.
  bool round();
  /// Runs all the rounds. Failures are thrown once the rest is committed.
  void finish();
  void throw_first_failure() const;
  /// What the tests found that held it back, or empty. Only `finish` throws this.
  const std::string& violations() const { return violations_; }
  /// Sources, then views, then sinks.
  std::vector<const RefreshReport*> reports() const;
  /// The same without those that were skipped, each with its object.
  std::vector<std::pair<store::ObjectId, RefreshReport>> work_done() const;
  bool has_read_rows() const;
  std::uint64_t rows_read_by(store::ObjectId id) const {
    return reports_.contains(id) ? reports_.at(id).rows_in : 0;
  }

 private:
  void find_scope(const store::Transaction& transaction);
  /// The work of one round, and whether there is more.
  bool advance(store::Transaction& transaction);
  void advance_under_tests(store::Transaction& transaction);
  /// The strict ones, or the others, that it is to check.
  std::vector<store::ObjectPtr> tests(const store::Transaction& transaction, bool strict) const;
  /// The views in scope that may have work, in order.
  std::vector<store::ObjectId> due_views(const store::Transaction& transaction) const;
  void read_sources(store::Transaction& transaction);
  /// One round for all the sources of a source's database. Returns those that it has dealt with.
  std::vector<store::ObjectId> read_database(store::Transaction& transaction, store::ObjectId source);
  /// Brings the watermarks that follow the clock up to it, where all input is read.
  void follow_clock(store::Transaction& transaction);
  bool has_read_all_of(const store::Object& table) const;
  bool has_woken_view(const store::Transaction& transaction) const;
  /// Whether `every` keeps it out of this run. Once begun, it is kept up with.
  bool lets_rest(const store::Transaction& transaction, const store::Object& view) const;
  void refresh_views(store::Transaction& transaction, const std::vector<store::ObjectId>& views,
                     bool may_rebuild);
  void refresh_in_turn(store::Transaction& transaction, store::ObjectId id, bool may_rebuild);
  void expire(store::Transaction& transaction);
  void feed_sinks();
  /// Runs one object's work under a savepoint of its own.
  void attempt(store::Transaction& transaction, store::ObjectId id,
               const std::function<RefreshReport()>& work);
  void check_new_columns(store::Transaction& transaction, const store::Snapshot& before);
  void note_failure(store::Transaction& transaction, store::ObjectId id, const Error& error);
  void add_report(store::ObjectId id, const RefreshReport& report);

  Connection& connection_;
  RefreshRequest request_;
  bool is_first_round_ = true;
  /// Before it first looked at the sources.
  store::Time began_at_ = store::kNoTime;
  store::ObjectId named_ = 0;
  std::shared_ptr<const RefreshScope> scope_;
  /// The sources that have been begun, and those that have been read to their end.
  std::set<store::ObjectId> begun_;
  std::set<store::ObjectId> ended_;
  std::set<store::ObjectId> held_;
  std::exception_ptr first_error_;
  std::string violations_;
  std::map<store::ObjectId, RefreshReport> reports_;
};

/// From here a failure reaches `status`, the server and `deltaic_history()`.
void store_error(store::Transaction& transaction, store::ObjectId id, const std::string& error);

std::vector<RefreshReport> refresh(Connection& connection, const std::optional<store::Name>& name, bool full);

/// Brings the views with `refresh = 'on_commit'` up to date. Any failure or violation is thrown at once.
void refresh_on_commit(Connection& connection, store::Transaction& transaction);

}  // namespace deltaic::database
