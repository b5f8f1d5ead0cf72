#include "database/refresh.hpp"

#include <chrono>

#include "streams/sinks/change_check.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"
#include "database/endpoints.hpp"
#include "streams/sources/pace.hpp"
#include "sql/definitions.hpp"
#include "store/upkeep/expiry.hpp"
#include "store/rows/passing_rows.hpp"
#include "store/upkeep/verification.hpp"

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
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

void log_work(Connection& connection, const RefreshReport& report) {
  if (report.strategy == Strategy::kSkipped) return;
  connection.log_refresh({report.name, to_string(report.strategy), report.reason, report.rows_in,
                       report.rows_out, report.seconds});
}

RefreshReport refresh_view(Connection& connection, store::Transaction& transaction, ObjectId id, bool full) {
  if (!full && !transaction.is_stale(*transaction.get(id))) return {.reason = "no input changed"};
  transaction.check_interrupt();
  return connection.views().refresh(transaction, id, full);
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

bool RefreshRun::round() {
  bool has_more = false;
  connection_.run(Connection::Intent::kMayWrite, [&](store::Transaction& transaction) {
    if (is_first_round_) find_scope(transaction);
    if (is_first_round_ && request_.full) {
      const store::Transaction::Savepoint before = transaction.savepoint();
      for (const auto& [id, object] : before->objects) {
        if (object->category() == store::Category::kTable && (!request_.name || id == named_))
          mend_table(connection_, transaction, id);
      }
    }
    const bool has_news = read_sources(transaction) || !is_first_round_ || !request_.needs_news;
    has_more = std::ranges::any_of(sources_,
                                   [&](ObjectId id) { return !ended_.contains(id) && !held_.contains(id); });
    if (has_news)
      refresh_views(transaction, has_more ? streams::views_keeping_pace(transaction, views_) : views_, !has_more);
    for (const ObjectId id : sources_) {
      if (!transaction.get(id)->kind().keeps_rows()) store::release_rows(transaction, id);
    }
    if (has_news && !has_more && !request_.only_sinks) expire(transaction);
  });
  is_first_round_ = false;
  if (request_.feeds_sinks) feed_sinks();
  return has_more;
}

void RefreshRun::find_scope(const store::Transaction& transaction) {
  std::vector<ObjectId> roots;
  if (request_.name) {
    store::ObjectPtr named = transaction.find(*request_.name)
                                 ? nullptr
                                 : transaction.find(*request_.name, store::Category::kSink);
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
  } else {
    for (const auto& [id, object] : transaction.objects()) roots.push_back(id);
  }
  views_ = views::views_in_order(transaction, roots);
  std::set<ObjectId> reached(roots.begin(), roots.end());
  for (const ObjectId id : views_) {
    const store::ObjectPtr view = transaction.get(id);
    reached.insert(view->definition->dependencies.begin(), view->definition->dependencies.end());
  }
  for (const ObjectId id : reached) {
    const store::ObjectPtr object = transaction.get(id);
    if (object->definition->is_source()) sources_.push_back(id);
    if (object->category() == store::Category::kSink) sinks_.push_back(id);
  }
  if (request_.only_sinks) {
    views_.clear();
    sources_.clear();
  }
  connection_.endpoints().forget_dropped(transaction);
}

bool RefreshRun::read_sources(store::Transaction& transaction) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  const auto read = [&](ObjectId id) {
    if (ended_.contains(id) || held_.contains(id)) return;
    attempt(transaction, id, [&] {
      streams::SourceReader::Round round =
          connection_.endpoints().source(*transaction.get(id)).read(transaction, begun_.insert(id).second);
      if (round.is_at_end) ended_.insert(id);
      return round.report;
    });
  };
  // An event meets a look-up as it is then, so look-ups are read to their end before any event.
  bool look_ups_are_read = true;
  for (const ObjectId id : sources_) {
    if (streams::is_stream(transaction, id)) continue;
    read(id);
    look_ups_are_read &= ended_.contains(id) || held_.contains(id);
  }
  for (const ObjectId id : sources_) {
    if (look_ups_are_read && streams::is_stream(transaction, id)) read(id);
  }
  for (const ObjectId id : sources_) {
    if (!held_.contains(id) && connection_.endpoints().source(*transaction.get(id)).is_idle())
      streams::catch_up_with_other_streams(transaction, id);
  }
  return transaction.savepoint() != before;
}

void RefreshRun::refresh_views(store::Transaction& transaction, const std::vector<ObjectId>& views,
                               bool may_rebuild) {
  for (const ObjectId id : views) {
    const store::ObjectPtr view = transaction.get(id);
    if (std::ranges::any_of(view->definition->dependencies,
                            [&](ObjectId input) { return held_.contains(input); }))
      held_.insert(id);
    if (held_.contains(id)) continue;
    const bool full =
        may_rebuild && request_.full && (request_.name ? id == named_ : views::can_be_rebuilt(transaction, *view));
    // Failing to get the writer's lock is no fault of this view's.
    if (full || transaction.is_stale(*view)) transaction.prepare_to_write();
    const bool mends =
        full || (may_rebuild && request_.full && !request_.name && view->kind().is_append_only());
    attempt(transaction, id,
            [&] { return (mends ? mend_view : refresh_view)(connection_, transaction, id, full); });
  }
}

/// Lets rows expire where every view that reads them is in scope and well, and has those take it in.
void RefreshRun::expire(store::Transaction& transaction) {
  const auto is_refreshed = [&](const store::ObjectPtr& reader) {
    return std::ranges::count(views_, reader->id) > 0;
  };
  const auto keeps_up = [&](const store::ObjectPtr& reader) {
    return reader->category() != store::Category::kMaterializedView ||
           reader->kind().is_append_only() || (is_refreshed(reader) && !held_.contains(reader->id));
  };
  std::map<ObjectId, store::Position> expired;
  const auto before = transaction.savepoint();
  for (const auto& [id, object] : before->objects) {
    if (object->kind().timing().expire_after == 0) continue;
    const std::vector<store::ObjectPtr> readers = transaction.readers_of(id);
    const bool is_in_scope = !request_.name || id == named_ || std::ranges::any_of(readers, is_refreshed);
    if (is_in_scope && std::ranges::all_of(readers, keeps_up) && store::expire_rows(transaction, id) > 0)
      expired[id] = object->contents.position;
  }
  if (expired.empty()) return;
  std::vector<ObjectId> again = views_;
  std::erase_if(again, [&](ObjectId id) {
    const store::Kind& kind = transaction.get(id)->definition->kind;
    return kind.is_append_only() && !kind.is<store::ContinuousTable>();
  });
  refresh_views(transaction, again, false);
  for (const auto& [id, position] : expired) store::forget_expired(transaction, id, position);
}

void RefreshRun::feed_sinks() {
  for (const ObjectId id : sinks_) {
    if (held_.contains(id)) continue;
    store::ObjectPtr sink;
    connection_.run(Connection::Intent::kMayWrite,
                 [&](const store::Transaction& transaction) { sink = transaction.get(id); });
    try {
      add_report(
          id, measure(*sink, [&]() -> RefreshReport {
            if (connection_.in_transaction()) return {.reason = "a sink gets only what is committed"};
            const std::uint64_t rows = connection_.endpoints().sink(*sink).feed();
            return rows > 0
                       ? RefreshReport{.strategy = Strategy::kIncremental, .rows_in = rows, .rows_out = rows}
                       : RefreshReport{.reason = "no input changed"};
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
    RefreshReport report = measure(*transaction.get(id), [&] {
      RefreshReport done = work();
      // New columns that a reader cannot follow fail this object, and no other.
      if (transaction.get(id)->definition != savepoint->objects.find(id)->definition)
        streams::check_change(connection_, transaction, *savepoint);
      return done;
    });
    log_work(connection_, report);
    add_report(id, std::move(report));
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    transaction.roll_back_to(savepoint);
    note_failure(transaction, id, error);
  }
}

void RefreshRun::note_failure(store::Transaction& transaction, ObjectId id, const Error& error) {
  transaction.edit_progress(id, [&](store::Progress& progress) { progress.error = error.what(); });
  connection_.log_refresh({transaction.get(id)->name(), "failed", error.what()});
  held_.insert(id);
  if (!first_error_) first_error_ = std::current_exception();
}

void RefreshRun::add_report(ObjectId id, RefreshReport report) {
  const auto [number, is_new] = report_numbers_.emplace(id, reports_.size());
  if (is_new) return reports_.push_back(std::move(report));
  RefreshReport& earlier = reports_[number->second];
  if (report.strategy > earlier.strategy)
    std::tie(earlier.strategy, earlier.reason) = std::tie(report.strategy, report.reason);
  earlier.rows_in += report.rows_in;
  earlier.rows_out += report.rows_out;
  earlier.seconds += report.seconds;
}

const std::vector<RefreshReport>& RefreshRun::reports() const {
  if (first_error_) std::rethrow_exception(first_error_);
  return reports_;
}

std::vector<RefreshReport> refresh(Connection& connection, const std::optional<store::Name>& name, bool full) {
  const Connection::Tally tally(connection);
  RefreshRun run(connection, {name, full});
  while (run.round()) {
  }
  return run.reports();
}

std::vector<RefreshReport> feed_sinks(Connection& connection) {
  RefreshRun run(connection, {.only_sinks = true});
  run.round();
  return run.reports();
}

void refresh_on_commit(Connection& connection, store::Transaction& transaction) {
  std::vector<ObjectId> roots;
  for (const auto& [id, object] : transaction.objects()) {
    if (object->kind().refreshing().on_commit) roots.push_back(id);
  }
  for (const ObjectId id : views::views_in_order(transaction, roots))
    log_work(connection,
             measure(*transaction.get(id), [&] { return refresh_view(connection, transaction, id, false); }));
}

}  // namespace deltaic::database
