#include "engine/refresh.hpp"

#include <chrono>
#include <set>

#include "engine/readers.hpp"
#include "sql/definitions.hpp"
#include "store/expiry.hpp"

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

namespace deltaic::engine {
namespace {

using store::ObjectId;

RefreshReport refresh_view(Session& session, store::Transaction& transaction, ObjectId id, bool full) {
  const auto start = std::chrono::steady_clock::now();
  const store::ObjectPtr view = transaction.get(id);
  RefreshReport report{.reason = "no input changed"};
  if (full || transaction.is_stale(*view)) {
    try {
      transaction.check_interrupt();
      report = session.views().refresh(transaction, id, full);
    } catch (...) {
      sql::rethrow_current("cannot refresh " + view->name() + ": ");
    }
  }
  report.name = view->name();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (report.strategy != Strategy::kSkipped) {
    session.log_refresh({report.name, to_string(report.strategy), report.reason, report.rows_in,
                         report.rows_out, report.seconds});
  }
  return report;
}

/// Refreshes views in order, each under a savepoint of its own.
class Refresher {
 public:
  Refresher(Session& session, store::Transaction& transaction)
      : session_(session), transaction_(transaction) {}

  std::optional<RefreshReport> refresh(ObjectId id, bool full) {
    const store::ObjectPtr view = transaction_.get(id);
    if (std::ranges::any_of(view->definition->dependencies,
                            [&](ObjectId input) { return held_.contains(input); })) {
      held_.insert(id);
      return std::nullopt;
    }
    // Failing to get the writer's lock is no fault of this view's.
    if (full || transaction_.is_stale(*view)) transaction_.prepare_to_write();
    const store::Transaction::Savepoint savepoint = transaction_.savepoint();
    try {
      return refresh_view(session_, transaction_, id, full);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      transaction_.roll_back_to(savepoint);
      transaction_.edit_progress(id, [&](store::Progress& progress) { progress.error = error.what(); });
      session_.log_refresh({view->name(), "failed", error.what()});
      held_.insert(id);
      if (!first_error_) first_error_ = std::current_exception();
      return std::nullopt;
    }
  }

  /// Refreshes these views, which are in order. `full` says which to rebuild.
  void refresh_all(const std::vector<ObjectId>& views, const std::function<bool(ObjectId)>& full) {
    for (const ObjectId id : views) {
      if (auto report = refresh(id, full(id))) add_report(std::move(*report));
    }
  }

  /// Lets rows expire where every view that reads them is among `views` and well, and has those take it in.
  void expire(const std::vector<ObjectId>& views, const std::function<bool(const store::Object&)>& in_scope) {
    const auto keeps_up = [&](const store::ObjectPtr& reader) {
      return reader->kind() != store::ObjectKind::kMaterializedView ||
             reader->definition->options.append_only ||
             (std::ranges::count(views, reader->id) > 0 && !held_.contains(reader->id));
    };
    std::map<ObjectId, store::Position> expired;
    const auto before = transaction_.savepoint();
    for (const auto& [id, object] : before->objects) {
      if (object->definition->options.expire_after == 0 || !in_scope(*object)) continue;
      if (std::ranges::all_of(transaction_.readers_of(id), keeps_up) &&
          store::expire_rows(transaction_, id) > 0)
        expired[id] = object->contents.position;
    }
    if (expired.empty()) return;
    std::vector<ObjectId> again = views;
    std::erase_if(again, [&](ObjectId id) {
      const store::Options& options = transaction_.get(id)->definition->options;
      return held_.contains(id) || (options.append_only && !options.continuous);
    });
    refresh_all(again, [](ObjectId) { return false; });
    for (const auto& [id, position] : expired) store::forget_expired(transaction_, id, position);
  }

  const std::vector<RefreshReport>& reports() const { return reports_; }
  std::exception_ptr first_error() const { return first_error_; }

 private:
  void add_report(RefreshReport report) {
    const auto earlier = std::ranges::find(reports_, report.name, &RefreshReport::name);
    if (earlier == reports_.end()) {
      reports_.push_back(std::move(report));
      return;
    }
    if (report.strategy > earlier->strategy)
      std::tie(earlier->strategy, earlier->reason) = std::tie(report.strategy, report.reason);
    earlier->rows_in += report.rows_in;
    earlier->rows_out += report.rows_out;
    earlier->seconds += report.seconds;
  }

  Session& session_;
  store::Transaction& transaction_;
  std::set<ObjectId> held_;
  std::exception_ptr first_error_;
  std::vector<RefreshReport> reports_;
};

}  // namespace

std::vector<RefreshReport> refresh(Session& session, const std::optional<store::Name>& view, bool full) {
  std::vector<RefreshReport> reports;
  std::exception_ptr failure;
  session.run(Session::Intent::kMayWrite, [&](store::Transaction& transaction) {
    std::vector<ObjectId> roots;
    if (view) {
      const store::ObjectPtr named = sql::require(transaction, *view);
      sql::expect_kind(*named, store::ObjectKind::kMaterializedView);
      roots.push_back(named->id);
    } else {
      for (const auto& [id, object] : transaction.objects()) roots.push_back(id);
    }
    Refresher refresher(session, transaction);
    const std::vector<ObjectId> views = views_in_order(transaction, roots);
    refresher.refresh_all(views, [&](ObjectId id) {
      return full && (view ? id == roots.front() : !transaction.get(id)->definition->options.append_only);
    });
    refresher.expire(views, [&](const store::Object& table) {
      const auto is_refreshed = [&](const store::ObjectPtr& reader) {
        return std::ranges::count(views, reader->id) > 0;
      };
      return !view || table.id == roots.front() ||
             std::ranges::any_of(transaction.readers_of(table.id), is_refreshed);
    });
    reports = refresher.reports();
    failure = refresher.first_error();
  });
  if (failure) std::rethrow_exception(failure);
  return reports;
}

void refresh_on_commit(Session& session, store::Transaction& transaction) {
  std::vector<ObjectId> roots;
  for (const auto& [id, object] : transaction.objects()) {
    if (object->definition->options.refresh_on_commit) roots.push_back(id);
  }
  for (const ObjectId id : views_in_order(transaction, roots)) refresh_view(session, transaction, id, false);
}

}  // namespace deltaic::engine
