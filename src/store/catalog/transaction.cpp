#include "store/catalog/transaction.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::store {
namespace {

/// How a list of columns relates to the one before it.
enum class Evolution : std::uint8_t { kExtended, kWidened, kUnrelated };

Evolution compare_columns(const std::vector<Column>& before, const std::vector<Column>& after,
                          bool values_fit) {
  if (after.size() < before.size() || before.empty()) return Evolution::kUnrelated;
  Evolution result = Evolution::kExtended;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].name != after[i].name) return Evolution::kUnrelated;
    if (before[i].type == after[i].type) continue;
    if (!values_fit && !widens(before[i].type, after[i].type)) return Evolution::kUnrelated;
    result = Evolution::kWidened;
  }
  return result;
}

void check_width(const Name& name, const std::vector<Column>& columns) {
  if (columns.size() <= limits::kColumns) return;
  throw QueryError(name.to_string() + " would have " + std::to_string(columns.size()) +
                   " columns, and the limit is " + std::to_string(limits::kColumns) +
                   "; put some in a list or a map");
}

/// No rows, and no history before `version`.
void clear(Contents& contents, Version version) {
  const Position position{contents.position.changed_rows + 1, contents.position.next_row_id};
  contents = {.position = position,
              .history_start = position,
              .history_start_version = version,
              .grows_since = position.changed_rows};
}

}  // namespace

Transaction::Transaction(Storage& storage, std::shared_ptr<const Snapshot> base, std::shared_ptr<void> lease)
    : storage_(storage), base_(base), current_(std::move(base)), lease_(std::move(lease)) {}

ObjectPtr Transaction::get(ObjectId id) const {
  ObjectPtr object = find(id);
  check(object != nullptr, "an object that is in use does not exist");
  return object;
}

ObjectPtr Transaction::find(ObjectId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = current_->objects.find(id);
  return found == current_->objects.end() ? nullptr : found->second;
}

ObjectPtr Transaction::find(const Name& name, ObjectKind kind) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, object] : current_->objects) {
    if (share_names(object->kind(), kind) && object->definition->name == name) return object;
  }
  return nullptr;
}

std::vector<ObjectPtr> Transaction::readers_of(ObjectId id) const {
  std::vector<ObjectPtr> readers;
  for (const auto& [reader_id, reader] : objects()) {
    if (std::ranges::count(reader->definition->dependencies, id) > 0) readers.push_back(reader);
  }
  return readers;
}

bool Transaction::is_stale(const Object& view) const {
  std::vector<ObjectId> seen{view.id};
  std::vector<const Object*> pending{&view};
  while (!pending.empty()) {
    const Object& object = *pending.back();
    pending.pop_back();
    const bool is_view = object.kind() == ObjectKind::kMaterializedView;
    if (!is_view && object.kind() != ObjectKind::kSink) continue;
    const Progress& progress = object.progress;
    if ((is_view && progress.fingerprint == 0) || progress.always_stale || !progress.error.empty())
      return true;
    for (const InputCursor& cursor : progress.cursors) {
      const ObjectPtr input = get(cursor.input);
      if (input->has_moved_since(cursor)) return true;
      if (std::ranges::count(seen, input->id) > 0) continue;
      seen.push_back(input->id);
      pending.push_back(input.get());
    }
  }
  return false;
}

ObjectId Transaction::create(Definition definition) {
  const Name& name = definition.name;
  check_width(name, definition.columns);
  if (const ObjectPtr taken = find(name, definition.kind)) {
    throw QueryError(std::string("a ") + to_string(taken->kind()) + " named " + taken->name() +
                     " already exists");
  }
  const Name schema{"", name.schema};
  if (!name.schema.empty() && schema != Name{"", kDefaultSchema} && !find(schema, ObjectKind::kSchema)) {
    create({.kind = ObjectKind::kSchema, .name = schema});
  }
  Object object{.id = current_->next_object_id, .created = base_->version + 1};
  object.contents.layouts = std::make_shared<const std::vector<Types>>(1, definition.types());
  object.definition = std::make_shared<const Definition>(std::move(definition));
  edit_snapshot([&](Snapshot& snapshot) {
    ++snapshot.next_object_id;
    snapshot.objects[object.id] = std::make_shared<const Object>(object);
  });
  return object.id;
}

void Transaction::drop(ObjectId id) {
  edit_snapshot([&](Snapshot& snapshot) { snapshot.objects.erase(id); });
}

void Transaction::replace(ObjectId old, ObjectId replacement) {
  for (const ObjectPtr& reader : readers_of(old)) {
    edit_definition(reader->id, [&](Definition& definition) {
      std::ranges::replace(definition.dependencies, old, replacement);
    });
  }
  invalidate_readers(replacement);
  drop(old);
}

void Transaction::edit_definition(ObjectId id, const std::function<void(Definition&)>& edit) {
  const ObjectPtr before = get(id);
  Definition definition = *before->definition;
  edit(definition);
  if (definition == *before->definition) return;
  edit_object(id, [&](Object& object) {
    object.definition = std::make_shared<const Definition>(std::move(definition));
  });
}

void Transaction::edit_progress(ObjectId id, const std::function<void(Progress&)>& edit) {
  edit_object(id, [&](Object& object) { edit(object.progress); });
}

void Transaction::edit_contents(ObjectId id, const std::function<void(Contents&)>& edit) {
  edit_object(id, [&](Object& object) { edit(object.contents); });
}

void Transaction::set_columns(ObjectId id, std::vector<Column> columns, bool values_fit) {
  const ObjectPtr before = get(id);
  const std::vector<Column>& old_columns = before->definition->columns;
  if (columns == old_columns) return;
  check_width(before->definition->name, columns);
  const Evolution evolution = compare_columns(old_columns, columns, values_fit);
  for (std::size_t i = 0; evolution != Evolution::kUnrelated && i < old_columns.size(); ++i) {
    const duckdb::Value backfill = decode_value(old_columns[i].backfill, old_columns[i].type);
    columns[i].backfill = encode_value(backfill.DefaultCastAs(columns[i].type));
  }
  edit_definition(id, [&](Definition& definition) { definition.columns = std::move(columns); });
  const Types types = get(id)->definition->types();
  edit_contents(id, [&](Contents& contents) {
    std::vector<Types> layouts = *contents.layouts;
    if (evolution == Evolution::kUnrelated) {
      if (contents.position != Position{}) clear(contents, base_->version + 1);
      layouts.clear();
    }
    if (layouts.empty() || layouts.back() != types) {
      layouts.push_back(types);
      contents.locator.reset();
    }
    contents.layouts = std::make_shared<const std::vector<Types>>(std::move(layouts));
  });
  if (evolution != Evolution::kExtended) invalidate_readers(id);
}

void Transaction::forget_rows(ObjectId id) {
  edit_contents(id, [&](Contents& contents) {
    auto layouts = contents.layouts;
    clear(contents, base_->version + 1);
    contents.layouts = std::move(layouts);
  });
}

void Transaction::invalidate_readers(ObjectId id) {
  for (const ObjectPtr& reader : readers_of(id)) {
    if (reader->kind() == ObjectKind::kSink) continue;
    edit_progress(reader->id, [](Progress& progress) { progress.fingerprint = 0; });
  }
}

std::string Transaction::note(const std::string& key) const {
  const ObjectPtr object = find({"", key}, ObjectKind::kNote);
  return object ? object->definition->plan_notes : "";
}

void Transaction::set_note(const std::string& key, std::string bytes) {
  if (bytes == note(key)) return;
  const ObjectPtr object = find({"", key}, ObjectKind::kNote);
  const ObjectId id = object ? object->id : create({.kind = ObjectKind::kNote, .name = {"", key}});
  edit_definition(id, [&](Definition& definition) { definition.plan_notes = std::move(bytes); });
}

Transaction::Savepoint Transaction::savepoint() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void Transaction::roll_back_to(Savepoint savepoint) {
  const std::lock_guard lock(mutex_);
  current_.swap(savepoint);
}

void Transaction::prepare_to_write() {
  storage_.become_writer();
  if (storage_.sequence() != base_->sequence) {
    throw ConflictError("another process changed the store after this transaction began; run it again");
  }
}

BlobSpace& Transaction::blobs() const { return storage_.blobs(); }

void Transaction::check_interrupt() const { storage_.check_interrupt(); }

void Transaction::edit_snapshot(const std::function<void(Snapshot&)>& edit) {
  prepare_to_write();
  auto snapshot = std::make_shared<Snapshot>(*current_);
  edit(*snapshot);
  roll_back_to(std::move(snapshot));
}

void Transaction::edit_object(ObjectId id, const std::function<void(Object&)>& edit) {
  auto object = std::make_shared<Object>(*get(id));
  edit(*object);
  edit_snapshot([&](Snapshot& snapshot) { snapshot.objects[id] = std::move(object); });
}

}  // namespace deltaic::store
