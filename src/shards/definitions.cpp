// Every shard has the head's objects, under the same ids. So it binds a query as the head does, and makes the
// same plan. Of an object that is neither split nor copied it has only the definition.
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "sql/user_functions.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::shards {
namespace {

/// What a shard keeps of an object beside its definition.
enum class Keeps : std::uint8_t { kNothing, kCopy, kState, kRows };

Keeps keeps_of(const store::Object& object) {
  if (store::is_copied(*object.definition)) return Keeps::kCopy;
  if (object.contents.shares.empty()) return Keeps::kNothing;
  return object.definition->is_split ? Keeps::kRows : Keeps::kState;
}

bool concerns_shards(const store::Object& object) {
  if (object.kind().is<store::Note>())
    return object.definition->name.name.starts_with(sql::function_note(""));
  return !object.kind().is<store::Sink>() && !object.kind().is<store::FailedRun>();
}

/// Without what only the head sees to.
store::Object for_shards(const store::Object& object) {
  store::Definition definition = *object.definition;
  if (!definition.is_split) definition.indexes.clear();
  if (store::History* history = definition.kind.own_history()) *history = {};
  if (store::Connector* connector = definition.kind.connector()) {
    for (auto& [name, value] : connector->settings) value.clear();
  }
  return {.id = object.id,
          .definition = std::make_shared<const store::Definition>(std::move(definition)),
          .contents = {.layouts = object.contents.layouts}};
}

enum class Edit : std::uint8_t { kDrop, kDefine, kDefineAnew };

}  // namespace

Head::Head(store::Storage& storage, duckdb::DatabaseInstance& duckdb) : link_(storage) {
  storage.shards = this;
  register_cut_queries(duckdb);
  register_shards_function(duckdb);
}

void Head::create(store::Transaction& transaction, std::size_t shards) {
  link_.start_anew(transaction, shards);
  Job job(link_, transaction, Task::kDefine, "");
  job.let_write(transaction);
  job.round(true);
}

void Head::commit(store::Transaction& transaction) {
  catch_up(transaction);
  link_.commit(transaction);
}

void Head::catch_up(store::Transaction& transaction) {
  if (!transaction.has_changes()) return;
  store::RecordWriter edits;
  std::vector<std::pair<store::ObjectPtr, std::optional<store::Position>>> copies;
  transaction.objects().for_each_change(link_.sent(transaction), [&](const store::ObjectPtr& old,
                                                                     const store::ObjectPtr& now) {
    if (!concerns_shards(now ? *now : *old)) return;
    if (!now) {
      edits.number(static_cast<std::uint64_t>(Edit::kDrop));
      return edits.number(old->id);
    }
    const Keeps keeps = keeps_of(*now);
    const bool has_rows = keeps == Keeps::kCopy || keeps == Keeps::kRows;
    const bool is_anew =
        !old || keeps_of(*old) != keeps || (has_rows && !now->has_history_since(old->contents.position));
    if (is_anew || old->definition != now->definition || old->contents.layout() != now->contents.layout()) {
      if (keeps == Keeps::kRows) store::check_shard_key(is_anew ? nullptr : old.get(), *now);
      edits.number(static_cast<std::uint64_t>(is_anew ? Edit::kDefineAnew : Edit::kDefine));
      write_object(edits, for_shards(*now));
    }
    if (keeps == Keeps::kCopy &&
        (is_anew ? now->contents.rows > 0 : old->contents.position != now->contents.position))
      copies.emplace_back(now, is_anew ? std::nullopt : std::optional(old->contents.position));
  });
  std::string opening = edits.finish();
  if (opening.empty() && copies.empty()) return;
  if (!opening.empty()) {
    Job job(link_, transaction, Task::kDefine, std::move(opening));
    job.let_write(transaction);
    job.round(true);
  }
  for (const auto& [table, since] : copies) copy_change(transaction, table, since);
  link_.note_sent(transaction);
}

void define(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  store::Transaction& transaction = scene.transaction;
  std::vector<store::ObjectPtr> redefined;
  while (!opening.at_end()) {
    const auto edit = static_cast<Edit>(opening.number());
    if (edit == Edit::kDrop) {
      const store::ObjectId id = opening.number();
      transaction.drop(id);
      scene.place.programs.erase(id);
      scene.place.sources.erase(id);
      continue;
    }
    store::Object original = read_object(opening);
    store::Definition definition = *original.definition;
    if (store::Connector* connector = definition.kind.connector())
      connector->home = transaction.storage().project().home();
    original.definition = std::make_shared<const store::Definition>(std::move(definition));
    const store::ObjectPtr old = transaction.find(original.id);
    if (old && edit == Edit::kDefineAnew) {
      transaction.forget_rows(old->id);
      transaction.edit_progress(old->id, [](store::Progress& progress) { progress = {}; });
    }
    transaction.adopt(original);
    if (old && edit == Edit::kDefine && old->contents.rows > 0) redefined.push_back(old);
  }
  for (const store::ObjectPtr& old : redefined) store::follow_definition(transaction, *old);
}

}  // namespace deltaic::shards
