#include "projects/refresher.hpp"

#include "projects/change_kind.hpp"
#include "projects/detached_readers.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"

namespace deltaic::projects {
namespace {

using store::ObjectId;

/// Which of a view's inputs the run has changed, for one that has been rebuilt for that.
std::string changed_input(const RunState& run, const store::Object& view) {
  for (const ObjectId id : view.definition->dependencies) {
    const store::ObjectPtr old = run.start->objects.find(id);
    const store::ObjectPtr now = run.transaction().get(id);
    if (!old || old->kind() != now->kind() || old->definition->sql != now->definition->sql ||
        old->definition->columns != now->definition->columns)
      return now->name() + " has changed";
  }
  return {};
}

}  // namespace

void Refresher::expect(const std::vector<Task>& tasks) {
  for (const Task& task : tasks) {
    if (task.sort != Task::Sort::kDefinition) continue;
    ++definitions_left_;
    if (!task.creation || task.creation->if_not_exists) continue;
    if (const auto object = run_.transaction().find(task.creation->name, task.creation->category))
      pending_[object->id] = task.differs_from(run_.transaction(), *object);
  }
}

void Refresher::mark_done(const Task& task) {
  if (task.sort != Task::Sort::kDefinition) return;
  --definitions_left_;
  if (const auto object =
          task.creation ? run_.start->objects.find(task.creation->name, task.creation->category) : nullptr)
    pending_.erase(object->id);
}

void Refresher::before_binding(const Task& task, bool is_new) {
  const std::set<ObjectId> upstream = run_.inputs.upstream_of(run_.inputs.of(task));
  for (const ObjectId id : upstream) {
    const store::ObjectPtr source = run_.transaction().get(id);
    if (!source->definition->is_source()) continue;
    // Rows that only pass would have to be written, and a follower commits its backlog bit by bit. So these
    // are read ahead only for a view that may need a column which has come since their last run.
    const bool flows = !source->kind().keeps_rows() || run_.options.follow;
    if (!flows || (is_new && run_.start->objects.contains(id))) read_source(id);
  }
  if (is_new) refresh_views_among(upstream, upstream);
}

void Refresher::before_reading(std::vector<ObjectId> objects) {
  const std::set<ObjectId> upstream = run_.inputs.upstream_of(std::move(objects));
  for (const ObjectId id : upstream) {
    const store::ObjectPtr source = run_.transaction().get(id);
    if (source->definition->is_source() && source->kind().keeps_rows()) read_source(id);
  }
  refresh_views_among(upstream, read_);
  std::ranges::copy(upstream, std::inserter(read_, read_.end()));
}

void Refresher::refresh_as_told(const sql::Refresh& statement) {
  refresh({.name = statement.view,
           .full = statement.full,
           .holds_rows = definitions_left_ > 0,
           .checks_tests = false});
}

void Refresher::finish() {
  if (!run_.connection.is_running_as_one()) {
    if (!run_.options.follow) refresh({});
  } else if (run_.options.follow) {
    std::vector<ObjectId> tests;
    for (const auto& [id, object] : run_.transaction().objects()) {
      if (object->kind().is_test() && !run_.connection.left_out().contains(id)) tests.push_back(id);
    }
    const std::set<ObjectId> upstream = run_.inputs.upstream_of(std::move(tests));
    refresh_views_among(upstream, upstream);
  } else {
    for (const ObjectId id : run_.transaction().objects().members(store::Objects::Group::kSources)) {
      if (!run_.connection.left_out().contains(id) && !outdated_readers(id).empty()) read_source(id);
    }
    refresh({.unread = read_, .checks_tests = false});
  }
}

void Refresher::feed_sinks() { refresh({.only_sinks = true}); }

/// A column widens only if the source's readers can follow. Those that are on their way out must have no say
/// in that, so they read nothing meanwhile.
void Refresher::read_source(ObjectId source) {
  if (!read_.insert(source).second) return;
  store::Transaction& transaction = run_.transaction();
  const store::Transaction::Savepoint unread = transaction.savepoint();
  const std::vector<store::ObjectPtr> readers = outdated_readers(source);
  without_readers(transaction, readers, [&] { refresh({.roots = {source}, .holds_rows = true}); });
  if (transaction.get(source) == unread->objects.find(source)) return transaction.roll_back_to(unread);

  const auto is_retyped = [&](ObjectId input) {
    const Types old = unread->objects.find(input)->definition->types();
    return std::ranges::mismatch(old, transaction.get(input)->definition->types()).in1 != old.end();
  };
  for (const store::ObjectPtr& reader : readers) {
    if (std::ranges::any_of(reader->definition->dependencies, is_retyped))
      transaction.edit_progress(reader->id, [](store::Progress& progress) { progress.fingerprint = 0; });
  }
}

std::vector<store::ObjectPtr> Refresher::outdated_readers(ObjectId source) const {
  const store::Objects objects = run_.transaction().objects();
  const auto will_change = [&](ObjectId id) { return pending_.contains(id) && pending_.at(id); };
  const auto is_changing_text = [&](ObjectId id) {
    return will_change(id) && !store::has_rows(objects.find(id)->category());
  };
  std::vector<store::ObjectPtr> readers;
  for (const ObjectId id : objects.downstream_of(objects.readers_of(source))) {
    store::ObjectPtr reader = objects.find(id);
    const bool changes =
        will_change(id) || std::ranges::any_of(reader->definition->dependencies, is_changing_text);
    // One that cannot be rebuilt must have its state widened.
    if (orphans_.giving_way().contains(id) || (changes && views::can_be_rebuilt(run_.transaction(), *reader)))
      readers.push_back(std::move(reader));
  }
  return readers;
}

void Refresher::release(ObjectId input) {
  store::Transaction& transaction = run_.transaction();
  orphans_.clear_readers_of(input);
  for (const store::ObjectPtr& reader : transaction.readers_of(input)) {
    if (pending_.contains(reader->id) && reader->kind().is<store::View>() &&
        views::can_be_rebuilt(transaction, *reader))
      turn_into_table(transaction, run_.ledger, *reader);
  }
}

void Refresher::refresh_views_among(const std::set<ObjectId>& objects, std::set<ObjectId> unread) {
  const store::Objects all = run_.transaction().objects();
  const auto has_work = [&](ObjectId id) {
    return all.find(id)->definition->is_source() ? !unread.contains(id) : all.is_behind(*all.find(id));
  };
  if (std::ranges::none_of(objects, has_work)) return;
  // A plain view that one reads may have other inputs now, which must be refreshed before it.
  for (const ObjectId id : objects) {
    const store::ObjectPtr view = all.find(id);
    if (view->category() == store::Category::kMaterializedView && view->progress.fingerprint == 0)
      views::bind_again(run_.connection.session(), run_.transaction(), *view);
  }
  refresh({.roots = {objects.begin(), objects.end()},
           .unread = std::move(unread),
           .holds_rows = definitions_left_ > 0});
}

void Refresher::refresh(database::RefreshRequest request) {
  database::RefreshRun refresh(run_.connection, std::move(request));
  refresh.finish();
  run_.connection.read([&](const store::Transaction& /*transaction*/) {
    for (const auto& [id, report] : refresh.work_done()) tell(id, report);
  });
}

void Refresher::tell(ObjectId id, const RefreshReport& report) {
  const store::ObjectPtr object = run_.transaction().find(id);
  // Tests have their say at the end.
  if (!object || object->kind().is_test()) return;
  StepReport step{report.name,    to_string(report.strategy), report.rows_out,
                  report.seconds, object->kind().name(),      report.reason};
  if (report.strategy == Strategy::kFull && object->category() == store::Category::kMaterializedView) {
    step.outcome = "rebuilt";
    if (std::string cause = changed_input(run_, *object); !cause.empty()) step.reason = std::move(cause);
  }
  run_.tell(step);
}

}  // namespace deltaic::projects
