#include "projects/orphans.hpp"

#include "connectors/contract/uri.hpp"
#include "projects/change_kind.hpp"
#include "sql/definitions.hpp"
#include "streams/host/addresses.hpp"
#include "streams/sinks/change_check.hpp"
#include "streams/sources/sources.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"

namespace deltaic::projects {
namespace {

using store::ObjectId;

bool passes(const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const ConflictError&) {
    return false;
  } catch (const QueryError&) {
    return false;
  }
}

/// Each after those among them that it reads.
std::vector<ObjectId> inputs_first(RunState& run, const std::set<ObjectId>& objects) {
  std::map<ObjectId, std::size_t> depths;
  for (const ObjectId id : objects) depths[id] = run.inputs.upstream_of({id}).size();
  std::vector<ObjectId> order(objects.begin(), objects.end());
  std::ranges::stable_sort(order, {}, [&](ObjectId id) { return depths[id]; });
  return order;
}

}  // namespace

void Orphans::find(const std::vector<Task>& tasks) {
  const store::Transaction& transaction = run_.transaction();
  std::set<ObjectId> defined;
  // A file that is gone was of this project if it last ran together with one that still is.
  std::set<std::uint64_t> own_runs{run_.paths.identity()};
  for (const Task& task : tasks) {
    const auto object =
        task.creation ? transaction.find(task.creation->name, task.creation->category) : nullptr;
    if (!object) continue;
    defined.insert(object->id);
    if (const Ledger::Entry* entry = run_.ledger.find(*object)) own_runs.insert(entry->run);
  }
  for (const auto& [id, entry] : run_.ledger.entries()) {
    const store::ObjectPtr object = transaction.find(id);
    if (!object || defined.contains(id) || run_.ledger.find(*object) == nullptr) continue;
    if (!run_.paths.covers(entry.file) && !(own_runs.contains(entry.run) && run_.paths.is_gone(entry.file)))
      continue;
    orphans_[id] = "--prune drops it";
    run_.ledger.enter(*object, entry.file, run_.paths.identity());
  }
  if (orphans_.empty()) return;

  std::set<ObjectId> unneeded;
  for (const auto& orphan : orphans_) unneeded.insert(orphan.first);
  const std::function<void(const std::vector<ObjectId>&, const std::string&)> keep = [&](const auto& inputs,
                                                                                         const auto& user) {
    for (const ObjectId id : inputs) {
      if (unneeded.erase(id) == 0) continue;
      orphans_[id] = user + " still uses it";
      keep(run_.inputs.of(*transaction.get(id)), transaction.get(id)->name());
    }
  };
  for (const Task& task : tasks) {
    std::vector<ObjectId> used = run_.inputs.of(task);
    // One that is renamed may be defined under its new name.
    const bool uses_target = task.writes_rows() || task.new_name.has_value();
    if (const auto target = uses_target ? transaction.find(task.target.value()) : nullptr)
      used.push_back(target->id);
    for (const auto& orphan : orphans_) {
      if (task.may_use(transaction.get(orphan.first)->definition->name)) used.push_back(orphan.first);
    }
    keep(used, task.creation || task.step ? task.name() : task.place());
  }
  for (const auto& [id, object] : transaction.objects()) {
    if (!orphans_.contains(id) && !defined.contains(id)) keep(run_.inputs.of(*object), object->name());
  }
  // No later run would end such a failure.
  for (const ObjectId id : unneeded) {
    if (!transaction.get(id)->progress.error.empty())
      run_.transaction().edit_progress(id, [](store::Progress& progress) { progress.error.clear(); });
  }
  giving_way_ = unneeded;
  run_.connection.leave_out(std::move(unneeded));
}

void Orphans::find_other_models(const std::vector<Task>& tasks) {
  const store::Transaction& transaction = run_.transaction();
  for (const auto& [id, entry] : run_.ledger.entries()) {
    const store::ObjectPtr view = entry.run == Ledger::kOneModel ? transaction.find(id) : nullptr;
    if (view && view->kind().is<store::View>() && views::can_be_rebuilt(transaction, *view))
      giving_way_.insert(id);
  }
  for (const Task& task : tasks) {
    if (const auto own = task.creation ? transaction.find(task.creation->name) : nullptr)
      giving_way_.erase(own->id);
  }
}

std::vector<store::ObjectPtr> Orphans::remaining() const {
  std::vector<store::ObjectPtr> objects;
  for (const auto& orphan : orphans_) {
    const store::ObjectPtr object = run_.transaction().find(orphan.first);
    if (object && object->definition->name == run_.start->objects.find(orphan.first)->definition->name)
      objects.push_back(object);
  }
  return objects;
}

bool Orphans::clear(const store::Object& reader) {
  if (!giving_way_.contains(reader.id) || reader.category() == store::Category::kTable) return false;
  set_aside(reader);
  return true;
}

bool Orphans::clear_readers_of(ObjectId input) {
  bool has_cleared = false;
  for (const store::ObjectPtr& reader : run_.transaction().readers_of(input)) has_cleared |= clear(*reader);
  return has_cleared;
}

void Orphans::set_aside(const store::Object& orphan) {
  const std::string cause = "it cannot follow the change to what it reads";
  if (orphan.kind().is<store::Sink>()) {
    sql::drop_object(run_.transaction(), orphan, false);
    run_.tell(
        {orphan.name(), "dropped", 0, 0, orphan.kind().name(), "it is no longer defined, and " + cause});
  } else {
    turn_into_table(run_.transaction(), run_.ledger, orphan);
    if (orphans_.contains(orphan.id)) {
      orphans_[orphan.id] = cause + ", so it is a plain table from now on; " + orphans_[orphan.id];
    } else {
      run_.connection.warn(orphan.name() + " is a plain table until it is defined again, as " + cause);
    }
  }
}

void Orphans::rename_sink(const sql::CreateConnector& sink) {
  store::Transaction& transaction = run_.transaction();
  const std::string place = streams::sink_connector_at(transaction, sink.uri).uri;
  const auto option = std::ranges::find(sink.options, "table", &sql::Option::name);
  const std::string table = option == sink.options.end() ? "" : option->value.ToString();
  const auto same = std::ranges::find_if(giving_way_, [&](ObjectId id) {
    const store::ObjectPtr orphan = transaction.find(id);
    return orphan && orphan->kind().is<store::Sink>() && orphan->kind().connector()->uri == place &&
           connectors::SinkSettings::of(*orphan->definition).table == table;
  });
  if (same == giving_way_.end() || connectors::is_kafka(place)) return;
  transaction.edit_definition(*same, [&](store::Definition& definition) { definition.name = sink.name; });
  orphans_.erase(*same);
  giving_way_.erase(same);
  run_.connection.leave_out(giving_way_);
}

void Orphans::prune() {
  std::set<ObjectId> unneeded;
  for (const store::ObjectPtr& orphan : remaining()) {
    if (giving_way_.contains(orphan->id)) unneeded.insert(orphan->id);
  }
  std::vector<ObjectId> order = inputs_first(run_, unneeded);
  std::ranges::reverse(order);
  for (const ObjectId id : order) {
    const store::ObjectPtr orphan = run_.transaction().get(id);
    if (unneeded.contains(id) && drop_if_allowed(*orphan)) continue;
    for (const ObjectId input : run_.inputs.of(*orphan)) {
      if (unneeded.erase(input) > 0) orphans_[input] = orphan->name() + " still uses it";
    }
  }
}

bool Orphans::drop_if_allowed(const store::Object& orphan) {
  store::Transaction& transaction = run_.transaction();
  if (const auto readers = transaction.readers_of(orphan.id); !readers.empty()) {
    orphans_[orphan.id] = readers.front()->name() + " still uses it";
    return false;
  }
  const auto can_read_again = [&] { return streams::can_be_read_again(run_.connection.host(), orphan); };
  if (const auto why = run_.options.force
                           ? std::nullopt
                           : run_.ledger.why_irreplaceable(transaction, orphan, can_read_again)) {
    orphans_[orphan.id] = "what it holds cannot be had again, as " + *why + "; --prune --force drops it";
    return false;
  }
  sql::drop_object(transaction, orphan, false);
  run_.tell(
      {orphan.name(), "dropped", orphan.contents.rows, 0, orphan.kind().name(), "it is no longer defined"});
  return true;
}

void Orphans::check_change() {
  store::Transaction& transaction = run_.transaction();
  std::set<ObjectId> affected = views::affected_since(transaction, *run_.start);
  if (affected.empty()) return;
  std::erase_if(affected, [&](ObjectId id) {
    return !giving_way_.contains(id) || transaction.get(id)->category() == store::Category::kTable;
  });
  const std::vector<ObjectId> suspects = inputs_first(run_, affected);
  if (!suspects.empty() && !passes([&] { check_without({}); })) {
    check_without(suspects);
    for (std::size_t i = 0; i < suspects.size(); ++i) {
      if (!passes([&] { check_without(std::span(suspects).subspan(i + 1)); }))
        set_aside(*transaction.get(suspects[i]));
    }
  }
  streams::check_change(run_.connection.host(), transaction, *run_.start);
}

void Orphans::check_without(std::span<const ObjectId> absent) {
  store::Transaction& transaction = run_.transaction();
  const store::Transaction::Savepoint untried = transaction.savepoint();
  const std::shared_ptr<void> trying(nullptr, [&](void*) { transaction.roll_back_to(untried); });
  for (const ObjectId id : absent) transaction.drop(id);
  streams::check_change(run_.connection.host(), transaction, *run_.start);
}

void Orphans::report() const {
  for (const store::ObjectPtr& orphan : remaining()) {
    run_.tell({orphan->name(), "orphan", orphan->contents.rows, 0, orphan->kind().name(),
               "it is no longer defined; " + orphans_.at(orphan->id)});
  }
}

}  // namespace deltaic::projects
