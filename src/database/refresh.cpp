#include "database/refresh.hpp"

#include <chrono>

#include "database/endpoints.hpp"
#include "database/violations.hpp"
#include "sql/definitions.hpp"
#include "store/rows/passing_rows.hpp"
#include "store/upkeep/expiry.hpp"
#include "store/upkeep/verification.hpp"
#include "streams/sinks/change_check.hpp"
#include "streams/sources/pace.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"

namespace deltaic {

const char* to_string(Strategy strategy) {
  switch (strategy) {
    case Strategy::kSkipped:
      return "skipped";
    case Strategy::kIncremental:
      return "incremental";
    case Strategy::kPartial:
      return "partial";
    case Strategy::kFull:
      return "full";
  }
  return "unknown";
}

}  // namespace deltaic

namespace deltaic::database {
namespace {

using store::ObjectId;

/// Names and times one object's work, and its errors.
RefreshReport measure(const store::Object& object, const std::function<RefreshReport()>& work) {
  const auto start = std::chrono::steady_clock::now();
  RefreshReport report;
  try {
    report = work();
  } catch (...) {
    sql::rethrow_current((object.category() == store::Category::kSink ? "cannot feed " : "cannot refresh ") +
                         object.name() + ": ");
  }
  report.name = object.name();
  // Some of it may have been done beforehand, beside that of other views.
  report.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

void log_work(store::Transaction& transaction, const RefreshReport& report) {
  if (report.strategy == Strategy::kSkipped) return;
  transaction.log_refresh({report.name, to_string(report.strategy), report.reason, report.rows_in,
                           report.rows_out, report.seconds});
}

constexpr const char* kNothingChanged = "no input changed";

/// Once what it reads has been refreshed, this tells whether it is stale.
bool is_behind(const store::Transaction& transaction, const store::Object& view) {
  return transaction.savepoint()->objects.is_behind(view);
}

RefreshScope scope_of(const store::Transaction& transaction, const std::vector<ObjectId>& roots) {
  RefreshScope scope{transaction.savepoint()->objects.stamp(), views::views_in_order(transaction, roots)};
  std::set<ObjectId> reached(roots.begin(), roots.end());
  for (const ObjectId id : scope.views) {
    const store::ObjectPtr view = transaction.get(id);
    reached.insert(view->definition->dependencies.begin(), view->definition->dependencies.end());
    if (view->kind().is_test()) scope.tests.push_back(id);
    scope.places[id] = scope.skipped.size();
    scope.skipped.push_back({.name = view->name(), .reason = kNothingChanged});
  }
  for (const ObjectId id : reached) {
    const store::ObjectPtr object = transaction.get(id);
    if (object->kind().is<store::Source>()) scope.sources.push_back(id);
    if (object->kind().is<store::Sink>()) scope.sinks.push_back(id);
  }
  return scope;
}

RefreshReport refresh_view(Connection& connection, store::Transaction& transaction, ObjectId id, bool full) {
  if (!full && !is_behind(transaction, *transaction.get(id))) return {.reason = kNothingChanged};
  transaction.check_interrupt();
  return connection.views().refresh(transaction, id, full);
}

/// A test that has not seen the new rows must not let them pass. Call it once its inputs have been refreshed.
std::optional<std::string> why_failing(Connection& connection, const store::Transaction& transaction,
                                       const store::Object& test) {
  for (const ObjectId id : views::views_in_order(transaction, std::array{test.id})) {
    const store::ObjectPtr view = transaction.get(id);
    const auto has_new_rows = [&](const store::InputCursor& cursor) {
      const store::ObjectPtr input = transaction.find(cursor.input);
      return !input || input->contents.position != cursor.position;
    };
    if (std::ranges::any_of(view->progress.cursors, has_new_rows) &&
        connection.views().lacks_function(transaction, *view)) {
      return "the test " + test.name() + " cannot check the new rows, as " +
             (id == test.id ? "it" : view->name()) +
             " calls a function that only the program which defined it has; write from that program";
    }
  }
  return has_violations(test) ? std::optional(describe_violations(connection, test)) : std::nullopt;
}

void mend_table(Connection& connection, store::Transaction& transaction, ObjectId id) {
  for (const std::string& done : store::drop_damaged_parts(transaction, id)) connection.warn(done);
}

/// A refresh that `FULL` was asked for. Only damage lets that touch an insert-only view.
RefreshReport mend_view(Connection& connection, store::Transaction& transaction, ObjectId id, bool full) {
  const std::vector<std::string> mended = store::drop_damaged_parts(transaction, id);
  if (!mended.empty() && transaction.get(id)->kind().is_append_only()) full = false;
  RefreshReport report = refresh_view(connection, transaction, id, full);
  for (const std::string& done : mended) connection.warn(done);
  return report;
}

}  // namespace

void store_error(store::Transaction& transaction, ObjectId id, const std::string& error) {
  transaction.edit_progress(id, [&](store::Progress& progress) { progress.error = error; });
  transaction.log_refresh({transaction.get(id)->name(), "failed", error});
}

bool RefreshRun::round() {
  bool has_more = false;
  connection_.run(Connection::Intent::kMayWrite, [&](store::Transaction& transaction) {
    find_scope(transaction);
    if (request_.only_sinks) return;
    if (tests(transaction, true).empty()) {
      has_more = advance(transaction);
    } else {
      advance_under_tests(transaction);
    }
    for (const store::ObjectPtr& test : tests(transaction, false)) {
      if (!has_more && has_violations(*test) && reports_.contains(test->id) &&
          reports_[test->id].rows_out > 0)
        connection_.warn(describe_violations(connection_, *test));
    }
  });
  if (request_.feeds_sinks) feed_sinks();
  return has_more;
}

bool RefreshRun::advance(store::Transaction& transaction) {
  const bool is_first_round = std::exchange(is_first_round_, false);
  const store::Transaction::Savepoint unchanged = transaction.savepoint();
  if (is_first_round) {
    began_at_ = transaction.now();
    connection_.views().notice_functions(transaction, !request_.is_paced);
  }
  if (is_first_round && request_.full) {
    const store::Transaction::Savepoint before = transaction.savepoint();
    for (const auto& [id, object] : before->objects) {
      if (object->category() == store::Category::kTable && (!request_.name || id == named_))
        mend_table(connection_, transaction, id);
    }
  }
  read_sources(transaction);
  const bool has_more = std::ranges::any_of(
      scope_->sources, [&](ObjectId id) { return !ended_.contains(id) && !held_.contains(id); });
  if (!has_more) follow_clock(transaction);
  const bool has_news = transaction.savepoint() != unchanged || !is_first_round || !request_.needs_news ||
                        has_woken_view(transaction);
  if (has_news) {
    const std::vector<ObjectId> due = due_views(transaction);
    refresh_views(transaction, has_more ? streams::views_keeping_pace(transaction, due) : due, !has_more);
  }
  for (const ObjectId id : scope_->sources) {
    if (!transaction.get(id)->kind().keeps_rows())
      (request_.holds_rows ? store::write_passing_rows : store::release_rows)(transaction, id);
  }
  if (has_news && !has_more && !request_.holds_rows) expire(transaction);
  return has_more;
}

void RefreshRun::advance_under_tests(store::Transaction& transaction) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  const std::size_t logged = transaction.logged_refreshes();
  for (const store::ObjectPtr& test : tests(transaction, true))
    request_.needs_news &= test->progress.error.empty();
  while (advance(transaction)) transaction.check_interrupt();

  std::map<ObjectId, std::string> errors;
  for (const store::ObjectPtr& test : tests(transaction, true)) {
    // One that could not run vouches for nothing.
    const auto failure =
        held_.contains(test->id) ? std::nullopt : why_failing(connection_, transaction, *test);
    if (held_.contains(test->id) || failure) request_.feeds_sinks = false;
    if (!failure) continue;
    errors[test->id] = *failure;
    violations_ += (violations_.empty() ? "" : "\n") + errors[test->id];
  }
  if (errors.empty()) return;
  for (const ObjectId id : held_) errors[id] = transaction.get(id)->progress.error;
  transaction.roll_back_to(before);
  transaction.unlog_refreshes_after(logged);
  reports_.clear();
  for (const auto& [id, error] : errors) {
    // A follower meets the same rows again and again.
    if (error != transaction.get(id)->progress.error) store_error(transaction, id, error);
  }
}

std::vector<store::ObjectPtr> RefreshRun::tests(const store::Transaction& transaction, bool strict) const {
  std::vector<store::ObjectPtr> found;
  if (!request_.checks_tests || !request_.is_for_all()) return found;
  for (const ObjectId id : scope_->tests) {
    if (store::ObjectPtr test = transaction.get(id); is_strict_test(*test) == strict)
      found.push_back(std::move(test));
  }
  return found;
}

void RefreshRun::find_scope(const store::Transaction& transaction) {
  const store::Objects objects = transaction.objects();
  if (!scope_ && request_.is_for_all()) scope_ = connection_.refresh_scope;
  if (scope_ && scope_->stamp == objects.stamp()) return;
  std::vector<ObjectId> roots = request_.roots;
  if (request_.name) {
    store::ObjectPtr named =
        transaction.find(*request_.name) ? nullptr : transaction.find(*request_.name, store::Category::kSink);
    if (!named) named = sql::require(transaction, *request_.name);
    if (!named->kind().connector()) {
      if (!request_.full || named->category() != store::Category::kTable)
        sql::expect_kind(*named, store::Category::kMaterializedView);
    } else if (request_.full) {
      throw QueryError(named->name() + " is a " + named->kind().name() +
                       ", so it is never rebuilt; drop it and create it again");
    }
    named_ = named->id;
    roots = named->definition->dependencies;
    roots.push_back(named_);
  } else if (request_.is_for_all()) {
    for (const auto& [id, object] : objects) {
      if (!connection_.left_out().contains(id)) roots.push_back(id);
    }
  }
  scope_ = std::make_shared<const RefreshScope>(scope_of(transaction, roots));
  if (request_.is_for_all()) connection_.refresh_scope = scope_;
  connection_.endpoints().keep_only(objects);
}

std::vector<ObjectId> RefreshRun::due_views(const store::Transaction& transaction) const {
  if (request_.name || request_.full) return scope_->views;
  const store::Objects objects = transaction.objects();
  std::vector<ObjectId> starts(held_.begin(), held_.end());
  for (const auto group : {store::Objects::Group::kBehind, store::Objects::Group::kBehindOnCommit})
    std::ranges::copy(objects.members(group), std::back_inserter(starts));
  std::vector<ObjectId> due;
  std::ranges::copy_if(objects.downstream_of(std::move(starts)), std::back_inserter(due),
                       [&](ObjectId id) { return scope_->places.contains(id); });
  std::ranges::sort(due, {}, [&](ObjectId id) { return scope_->places.at(id); });
  return due;
}

void RefreshRun::read_sources(store::Transaction& transaction) {
  std::set<ObjectId> read_together;
  const auto read = [&](ObjectId id) {
    if (ended_.contains(id) || held_.contains(id) || read_together.contains(id)) return;
    if (connection_.endpoints().source(*transaction.get(id)).settings().reads_database()) {
      std::ranges::copy(read_database(transaction, id), std::inserter(read_together, read_together.end()));
      return;
    }
    attempt(transaction, id, [&] {
      streams::SourceReader::Round round =
          connection_.endpoints().source(*transaction.get(id)).read(transaction, begun_.insert(id).second);
      if (round.is_at_end) ended_.insert(id);
      return round.report;
    });
  };
  // An event meets a look-up as it is then, so look-ups are read to their end before any event.
  bool look_ups_are_read = true;
  for (const ObjectId id : scope_->sources) {
    if (streams::is_stream(transaction, id)) continue;
    read(id);
    look_ups_are_read &= ended_.contains(id) || held_.contains(id);
  }
  for (const ObjectId id : scope_->sources) {
    if (look_ups_are_read && streams::is_stream(transaction, id)) read(id);
  }
  for (const ObjectId id : scope_->sources) {
    if (!held_.contains(id) && !request_.unread.contains(id) &&
        connection_.endpoints().source(*transaction.get(id)).is_idle())
      streams::catch_up_with_other_streams(transaction, id);
  }
}

std::vector<ObjectId> RefreshRun::read_database(store::Transaction& transaction, ObjectId source) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  const auto start = std::chrono::steady_clock::now();
  streams::DatabaseReader::Round round;
  attempt(transaction, source, [&] {
    round = connection_.endpoints().read_database(transaction, source, !begun_.contains(source));
    if (transaction.objects().stamp() != before->objects.stamp()) check_new_columns(transaction, *before);
    return RefreshReport{.reason = "nothing new to read"};
  });
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const bool has_failed = held_.contains(source);
  std::vector<ObjectId> sources;
  for (const store::ObjectPtr& each :
       streams::link_of(connection_.host(), transaction, source).live_sources(transaction)) {
    const ObjectId id = sources.emplace_back(each->id);
    const bool is_wanted = std::ranges::count(scope_->sources, id) > 0;
    begun_.insert(id);
    round.is_at_end ? void(ended_.insert(id)) : void(ended_.erase(id));
    if (has_failed) {
      if (held_.insert(id).second) store_error(transaction, id, transaction.get(source)->progress.error);
    } else if (round.failures.contains(id)) {
      const InputError error("cannot refresh " + each->name() + ": " + round.failures.at(id));
      if (each->progress.error != error.what()) store_error(transaction, id, error.what());
      held_.insert(id);
      // The table may come back, and a follower waits for that as it does for a server.
      if (is_wanted && connection_.job.is_following) {
        connection_.warn(error.what() + std::string("; waiting for it while the rest go on"));
      } else if (is_wanted && !first_error_) {
        first_error_ = std::make_exception_ptr(error);
      }
    } else {
      RefreshReport& report = round.reports[id];
      report.name = each->name();
      if (report.strategy == Strategy::kSkipped) report.reason = "nothing new to read";
      if (report.strategy != Strategy::kSkipped) report.seconds = elapsed.count();
      log_work(transaction, report);
      if (id == source) report.seconds = 0;
      add_report(id, report);
    }
  }
  return sources;
}

void RefreshRun::refresh_views(store::Transaction& transaction, const std::vector<ObjectId>& views,
                               bool may_rebuild) {
  // Each of them holds its results in memory until all have run.
  constexpr std::size_t kMostTogether = 128;
  const auto refresh = [&](ObjectId id) { refresh_in_turn(transaction, id, may_rebuild); };
  std::vector<ObjectId> together;
  const auto flush = [&] {
    together.size() == 1 ? refresh(together[0])
                         : connection_.views().refresh_together(transaction, together, refresh);
    together.clear();
  };
  for (const ObjectId id : views) {
    const store::ObjectPtr view = transaction.get(id);
    const auto& inputs = view->definition->dependencies;
    if (request_.full || std::ranges::find_first_of(inputs, together) != inputs.end() ||
        together.size() == kMostTogether)
      flush();
    if (std::ranges::any_of(inputs, [&](ObjectId input) { return held_.contains(input); })) held_.insert(id);
    if (held_.contains(id) || lets_rest(transaction, *view)) continue;
    if (request_.is_paced && view->progress.due && !transaction.is_due(*view)) continue;
    // Failing to get the writer's lock is no fault of this view's.
    if (is_behind(transaction, *view)) transaction.prepare_to_write();
    together.push_back(id);
  }
  flush();
}

void RefreshRun::refresh_in_turn(store::Transaction& transaction, ObjectId id, bool may_rebuild) {
  const store::ObjectPtr view = transaction.get(id);
  const bool full = may_rebuild && request_.full &&
                    (request_.name ? id == named_ : views::can_be_rebuilt(transaction, *view));
  if (full) transaction.prepare_to_write();
  const bool mends =
      full || (may_rebuild && request_.full && !request_.name && view->kind().is_append_only());
  attempt(transaction, id,
          [&] { return (mends ? mend_view : refresh_view)(connection_, transaction, id, full); });
}

/// Lets rows expire where every view that reads them is in scope and well, and has those take it in.
void RefreshRun::expire(store::Transaction& transaction) {
  const auto is_refreshed = [&](const store::ObjectPtr& reader) {
    return scope_->places.contains(reader->id);
  };
  const auto keeps_up = [&](const store::ObjectPtr& reader) {
    return reader->category() != store::Category::kMaterializedView || reader->kind().is_append_only() ||
           connection_.left_out().contains(reader->id) ||
           (is_refreshed(reader) && !held_.contains(reader->id) && !lets_rest(transaction, *reader));
  };
  std::map<ObjectId, store::Position> expired;
  for (const ObjectId id : transaction.objects().members(store::Objects::Group::kExpiring)) {
    const store::ObjectPtr object = transaction.get(id);
    const std::vector<store::ObjectPtr> readers = transaction.readers_of(id);
    const bool is_in_scope = request_.is_for_all() || id == named_ ||
                             std::ranges::count(request_.roots, id) > 0 ||
                             std::ranges::any_of(readers, is_refreshed);
    if (is_in_scope && std::ranges::all_of(readers, keeps_up) && store::expire_rows(transaction, id) > 0)
      expired[id] = object->contents.position;
  }
  if (expired.empty()) return;
  std::vector<ObjectId> again = due_views(transaction);
  std::erase_if(again, [&](ObjectId id) { return transaction.get(id)->kind().is<store::InsertOnlyView>(); });
  refresh_views(transaction, again, false);
  for (const auto& [id, position] : expired) store::forget_expired(transaction, id, position);
}

void RefreshRun::feed_sinks() {
  for (const ObjectId id : scope_->sinks) {
    if (held_.contains(id)) continue;
    const Connection::KeptTurn turn(connection_, Connection::Intent::kMayWrite);
    store::ObjectPtr sink;
    connection_.read([&](const store::Transaction& transaction) { sink = transaction.find(id); });
    if (!sink) continue;
    try {
      add_report(
          id, measure(*sink, [&]() -> RefreshReport {
            if (connection_.in_transaction()) return {.reason = "a sink gets only what is committed"};
            const std::uint64_t rows = connection_.endpoints().sink(*sink).feed();
            return rows > 0
                       ? RefreshReport{.strategy = Strategy::kIncremental, .rows_in = rows, .rows_out = rows}
                       : RefreshReport{.reason = kNothingChanged};
          }));
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      connection_.run(Connection::Intent::kWrites,
                      [&](store::Transaction& transaction) { note_failure(transaction, id, error); });
    }
  }
}

void RefreshRun::attempt(store::Transaction& transaction, ObjectId id,
                         const std::function<RefreshReport()>& work) {
  const store::Transaction::Savepoint savepoint = transaction.savepoint();
  try {
    connection_.work_on(transaction.get(id)->name());
    const RefreshReport report = measure(*transaction.get(id), [&] {
      RefreshReport done = work();
      if (transaction.get(id)->definition != savepoint->objects.find(id)->definition)
        check_new_columns(transaction, *savepoint);
      return done;
    });
    log_work(transaction, report);
    add_report(id, report);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    transaction.roll_back_to(savepoint);
    note_failure(transaction, id, error);
  }
}

/// New columns that a reader cannot follow fail this object, and no other. In a run of many statements that
/// reader may yet be replaced, so the check at its end decides.
void RefreshRun::check_new_columns(store::Transaction& transaction, const store::Snapshot& before) {
  const store::Transaction::Savepoint unchecked = transaction.savepoint();
  try {
    streams::check_change(connection_.host(), transaction, before);
  } catch (const ConflictError&) {
    if (!connection_.is_running_as_one()) throw;
    transaction.roll_back_to(unchecked);
  }
}

void RefreshRun::note_failure(store::Transaction& transaction, ObjectId id, const Error& error) {
  store_error(transaction, id, error.what());
  held_.insert(id);
  if (!first_error_) first_error_ = std::current_exception();
}

void RefreshRun::add_report(ObjectId id, const RefreshReport& report) {
  const auto [known, is_new] = reports_.try_emplace(id, report);
  if (is_new) return;
  RefreshReport& earlier = known->second;
  if (report.strategy > earlier.strategy)
    std::tie(earlier.strategy, earlier.reason) = std::tie(report.strategy, report.reason);
  earlier.rows_in += report.rows_in;
  earlier.rows_out += report.rows_out;
  earlier.seconds += report.seconds;
}

void RefreshRun::finish() {
  const Connection::Tally tally(connection_);
  while (round()) {
  }
  throw_first_failure();
  if (!violations_.empty()) throw ConflictError(violations_);
}

void RefreshRun::throw_first_failure() const {
  if (first_error_) std::rethrow_exception(first_error_);
}

std::vector<const RefreshReport*> RefreshRun::reports() const {
  std::vector<const RefreshReport*> all;
  const auto add_those_of = [&](const std::vector<ObjectId>& ids) {
    for (const ObjectId id : ids) {
      if (reports_.contains(id)) all.push_back(&reports_.at(id));
    }
  };
  add_those_of(scope_->sources);
  const std::size_t first_view = all.size();
  for (std::size_t i = 0; !request_.only_sinks && i < scope_->views.size(); ++i)
    all.push_back(&scope_->skipped[i]);
  for (const auto& [id, report] : reports_) {
    if (scope_->places.contains(id)) all[first_view + scope_->places.at(id)] = &report;
  }
  add_those_of(scope_->sinks);
  return all;
}

std::vector<std::pair<ObjectId, RefreshReport>> RefreshRun::work_done() const {
  std::vector<std::pair<ObjectId, RefreshReport>> done;
  for (const auto* ids : {&scope_->sources, &scope_->views, &scope_->sinks}) {
    for (const ObjectId id : *ids) {
      const auto report = reports_.find(id);
      if (report != reports_.end() && report->second.strategy != Strategy::kSkipped)
        done.emplace_back(*report);
    }
  }
  return done;
}

bool RefreshRun::has_read_rows() const {
  return std::ranges::any_of(reports_, [](const auto& report) { return report.second.rows_in > 0; });
}

std::vector<RefreshReport> refresh(Connection& connection, const std::optional<store::Name>& name,
                                   bool full) {
  RefreshRun run(connection, {name, full});
  run.finish();
  std::vector<RefreshReport> reports;
  for (const RefreshReport* report : run.reports()) reports.push_back(*report);
  return reports;
}

void refresh_on_commit(Connection& connection, store::Transaction& transaction) {
  if (!transaction.objects().members(store::Objects::Group::kBehindOnCommit).empty())
    connection.views().notice_functions(transaction, false);
  const store::Objects objects = transaction.objects();
  std::vector<ObjectId> roots;
  std::ranges::copy_if(objects.downstream_of(objects.members(store::Objects::Group::kBehindOnCommit)),
                       std::back_inserter(roots), [&](ObjectId id) {
                         return objects.find(id)->kind().refreshing().on_commit &&
                                !connection.left_out().contains(id);
                       });
  for (const ObjectId id : views::views_in_order(transaction, roots)) {
    log_work(transaction,
             measure(*transaction.get(id), [&] { return refresh_view(connection, transaction, id, false); }));
    const store::ObjectPtr view = transaction.get(id);
    if (const auto failure =
            is_strict_test(*view) ? why_failing(connection, transaction, *view) : std::nullopt)
      throw ConflictError(*failure);
  }
}

}  // namespace deltaic::database
