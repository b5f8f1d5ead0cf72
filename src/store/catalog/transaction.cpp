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

/// For columns that begin with those of the last layout, if there is one.
Layout next_layout(const std::vector<Layout>& layouts, Types types) {
  Layout next{std::move(types), layouts.empty() ? std::vector<std::size_t>() : layouts.back().ids};
  std::size_t id = 0;
  for (const Layout& layout : layouts) id = std::max(id, layout.ids.empty() ? 0 : layout.ids.back() + 1);
  while (next.ids.size() < next.types.size()) next.ids.push_back(id++);
  return next;
}

/// Whether each row still has its place in an index. Widening changes no value's hash (see key_hash.hpp).
bool stays_valid(const IndexKey& key, const Layout& before, const Layout& after) {
  return std::ranges::all_of(key.column_ids, [&](std::size_t id) {
    const auto place = after.place_of(id);
    if (!place) return false;
    const duckdb::LogicalType& old = before.types[before.place_of(id).value()];
    return old == after.types[*place] || (key.expressions.empty() && widens(old, after.types[*place]));
  });
}

void add_layout(Contents& contents, std::vector<Layout> layouts, Layout next) {
  if (!layouts.empty()) {
    std::erase_if(contents.indexes,
                  [&](const RowIndex& index) { return !stays_valid(index.key, layouts.back(), next); });
  }
  if (layouts.empty() || layouts.back() != next) layouts.push_back(std::move(next));
  contents.layouts = std::make_shared<const std::vector<Layout>>(std::move(layouts));
}

/// Has the keys and indexes of a definition follow their columns to new places. Those that lose one go.
void move_keys(Definition& definition,
               const std::function<std::optional<std::size_t>(std::size_t)>& place_of) {
  const auto is_lost = [&](std::vector<std::size_t>& columns) {
    if (!std::ranges::all_of(columns, [&](std::size_t column) { return place_of(column).has_value(); }))
      return true;
    for (std::size_t& column : columns) column = place_of(column).value();
    return false;
  };
  if (is_lost(definition.implied_key)) definition.implied_key.clear();
  for (DeclaredIndex& index : definition.indexes) {
    if (is_lost(index.columns)) index.columns.clear();
  }
  std::erase_if(definition.indexes, [](const DeclaredIndex& index) { return index.columns.empty(); });
  std::erase_if(definition.comments, [&](const auto& comment) {
    return !comment.first.empty() && !definition.find_column(comment.first);
  });
}

/// No rows, and no history before `version`.
void clear(Contents& contents, Version version) {
  const Position position{contents.position.changed_rows + 1, contents.position.next_row_id};
  contents = {.position = position,
              .history_start = position,
              .history_start_version = version,
              .grows_since = position.changed_rows,
              .shares = contents.shares};
  for (Share& share : contents.shares) share = {0, share.position, share.position};
}

}  // namespace

Transaction::Transaction(Storage& storage, Client& client)
    : Transaction(storage, client, storage.lease(client)) {}

Transaction::Transaction(Storage& storage, Client& client, Journal::Lease lease)
    : storage_(storage), client_(client), lease_(std::move(lease)), current_(lease_.snapshot) {
  start_reading();
}

ObjectPtr Transaction::get(ObjectId id) const {
  ObjectPtr object = find(id);
  check(object != nullptr, "an object that is in use does not exist");
  return object;
}

ObjectPtr Transaction::find(ObjectId id) const {
  const std::lock_guard lock(mutex_);
  return note_seen(current_->objects.find(id));
}

ObjectPtr Transaction::find(const Name& name, Category category) const {
  const std::lock_guard lock(mutex_);
  return note_seen(current_->objects.find(name, category));
}

ObjectPtr Transaction::note_seen(ObjectPtr object) const {
  if (!is_writing_ && client_.is_in_transaction) seen_.insert({0, object ? object->id : 0});
  return object;
}

Objects Transaction::objects() const {
  const std::lock_guard lock(mutex_);
  has_seen_all_ = true;
  return current_->objects;
}

std::vector<ObjectPtr> Transaction::readers_of(ObjectId id) const {
  std::vector<ObjectPtr> readers;
  for (const ObjectId reader : savepoint()->objects.readers_of(id)) readers.push_back(get(reader));
  return readers;
}

bool Transaction::is_stale(const Object& view) const {
  std::set<ObjectId> seen{view.id};
  for (std::vector<ObjectId> pending{view.id}; !pending.empty();) {
    const ObjectPtr object = get(pending.back());
    pending.pop_back();
    if (is_due(*object)) return true;
    for (const InputCursor& cursor : object->progress.cursors) {
      if (seen.insert(cursor.input).second) pending.push_back(cursor.input);
    }
  }
  return false;
}

bool Transaction::is_due(const Object& reader) const {
  const Savepoint present = savepoint();
  if (!reader.progress.due) return present->objects.is_behind(reader);
  return present->objects.has_work(reader) || reader.progress.is_due_at(now());
}

Time Transaction::now() const {
  const std::lock_guard lock(mutex_);
  if (!now_) now_ = client_.clock ? client_.clock() : wall_clock();
  return *now_;
}

Member Transaction::member() const {
  if (storage_.own_shard.shard) return storage_.own_shard;
  const ObjectPtr shards = savepoint()->objects.find({"", kShardsNote}, Category::kNote);
  return {shards ? RecordReader(shards->definition->plan_notes).number() : 0};
}

ObjectId Transaction::create(Definition definition) {
  const Name& name = definition.name;
  check_width(name, definition.columns);
  if (const ObjectPtr taken = find(name, definition.kind.category())) {
    throw QueryError(std::string("a ") + to_string(taken->category()) + " named " + taken->name() +
                     " already exists");
  }
  const Name schema{"", name.schema};
  if (!name.schema.empty() && schema != Name{"", kDefaultSchema} && !find(schema, Category::kSchema)) {
    create({.kind = Schema{}, .name = schema});
  }
  Object object{.id = current_->next_object_id, .created = base().version + 1};
  add_layout(object.contents, {}, next_layout({}, definition.types()));
  definition.is_split = !definition.shard_key.empty() && member().is_head();
  if (definition.is_split) object.contents.shares.resize(member().shards);
  object.definition = std::make_shared<const Definition>(std::move(definition));
  edit_snapshot([&](Snapshot& snapshot) {
    ++snapshot.next_object_id;
    snapshot.objects.put(std::make_shared<const Object>(object));
  });
  return object.id;
}

void Transaction::adopt(const Object& original) {
  const ObjectPtr old = find(original.id);
  Object object = old ? *old : Object{.id = original.id};
  Contents& contents = object.contents;
  const bool has_pieces =
      contents.position != contents.history_start || !contents.segments.empty() || !contents.history.empty();
  if (!has_pieces) contents.indexes.clear();
  add_layout(contents, has_pieces ? *contents.layouts : std::vector<Layout>(), original.contents.layout());
  object.definition = original.definition;
  edit_snapshot([&](Snapshot& snapshot) {
    snapshot.next_object_id = std::max(snapshot.next_object_id, original.id + 1);
    snapshot.objects.put(std::make_shared<const Object>(object));
  });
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
  edit_definition(id, [&](Definition& definition) {
    definition.columns = std::move(columns);
    if (evolution != Evolution::kExtended && definition.kind.is<View>()) definition.shard_key.clear();
    move_keys(definition,
              [&](std::size_t column) { return definition.find_column(old_columns[column].name); });
  });
  const Types types = get(id)->definition->types();
  edit_contents(id, [&](Contents& contents) {
    std::vector<Layout> layouts = *contents.layouts;
    if (evolution == Evolution::kUnrelated) {
      if (contents.position != Position{}) clear(contents, base().version + 1);
      contents.indexes.clear();
      layouts.clear();
    }
    add_layout(contents, layouts, next_layout(layouts, types));
  });
  if (evolution != Evolution::kExtended) invalidate_readers(id);
}

void Transaction::drop_column(ObjectId id, std::size_t column) {
  const auto place = static_cast<std::ptrdiff_t>(column);
  edit_definition(id, [&](Definition& definition) {
    definition.columns.erase(definition.columns.begin() + place);
    for (std::size_t& part : definition.primary_key) part -= part > column ? 1 : 0;
    move_keys(definition, [&](std::size_t old) { return old - (old > column ? 1 : 0); });
  });
  edit_contents(id, [&](Contents& contents) {
    Layout next = contents.layout();
    next.types.erase(next.types.begin() + place);
    next.ids.erase(next.ids.begin() + place);
    add_layout(contents, *contents.layouts, std::move(next));
  });
}

void Transaction::forget_rows(ObjectId id) {
  edit_contents(id, [&](Contents& contents) {
    auto layouts = contents.layouts;
    clear(contents, base().version + 1);
    contents.layouts = std::move(layouts);
  });
}

void Transaction::invalidate_readers(ObjectId id) {
  for (const ObjectPtr& reader : readers_of(id)) {
    if (reader->category() == Category::kSink) continue;
    edit_progress(reader->id, [](Progress& progress) { progress.fingerprint = 0; });
  }
}

std::string Transaction::note(const std::string& key) const {
  const ObjectPtr object = find({"", key}, Category::kNote);
  return object ? object->definition->plan_notes : "";
}

void Transaction::set_note(const std::string& key, std::string bytes) {
  if (bytes == note(key)) return;
  const ObjectPtr object = find({"", key}, Category::kNote);
  const ObjectId id = object ? object->id : create({.kind = Note{}, .name = {"", key}});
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

void Transaction::prepare_to_write(bool upgrades) {
  if (is_writing_) return;
  const std::lock_guard lock(preparing_);
  storage_.become_writer(client_);
  is_outdated_ = !storage_.journal().is_newest(lease_) || (base().needs_upgrade && !upgrades);
  if (is_outdated_) {
    throw ConflictError(
        "another connection or process changed the store after this transaction had read it; "
        "run it again, or start it with BEGIN READ WRITE");
  }
  is_writing_ = true;
}

void Transaction::catch_up() {
  Journal::Lease newest = storage_.lease(client_);
  bool is_affected = !seen_.empty() && newest.snapshot->objects.stamp() != base().objects.stamp();
  newest.snapshot->objects.for_each_change(base().objects, [&](const ObjectPtr& old, const ObjectPtr& now) {
    const bool is_only_upkeep = old && now && old->definition == now->definition &&
                                old->contents.position == now->contents.position && !has_seen_all_;
    is_affected |= !is_only_upkeep && (has_seen_all_ || seen_.contains((old ? old : now)->id));
  });
  if (is_affected) return;
  lease_ = std::move(newest);
  roll_back_to(lease_.snapshot);
}

void Transaction::start_reading() { reading_.emplace(storage_.blobs()); }

BlobSpace& Transaction::blobs() const { return is_writing_ ? storage_.blobs() : storage_.scratch(); }

void Transaction::edit_snapshot(const std::function<void(Snapshot&)>& edit) {
  prepare_to_write();
  auto snapshot = std::make_shared<Snapshot>(*current_);
  edit(*snapshot);
  roll_back_to(std::move(snapshot));
}

void Transaction::edit_object(ObjectId id, const std::function<void(Object&)>& edit) {
  auto object = std::make_shared<Object>(*get(id));
  edit(*object);
  edit_snapshot([&](Snapshot& snapshot) { snapshot.objects.put(object); });
}

}  // namespace deltaic::store
