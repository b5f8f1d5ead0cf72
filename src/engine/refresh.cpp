#include "engine/refresh.hpp"

#include <chrono>
#include <set>

#include "engine/readers.hpp"
#include "sql/definitions.hpp"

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

  std::exception_ptr first_error() const { return first_error_; }

 private:
  Session& session_;
  store::Transaction& transaction_;
  std::set<ObjectId> held_;
  std::exception_ptr first_error_;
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
    for (const ObjectId id : views_in_order(transaction, roots)) {
      const bool rebuilds =
          view ? id == roots.front() : !transaction.get(id)->definition->options.append_only;
      if (auto report = refresher.refresh(id, full && rebuilds)) reports.push_back(std::move(*report));
    }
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
