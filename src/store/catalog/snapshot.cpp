#include "store/catalog/snapshot.hpp"

#include <atomic>

namespace deltaic::store {
namespace {

std::uint64_t hash_of_name(const Name& name) {
  return duckdb::StringUtil::CIHash(name.name) + 31 * duckdb::StringUtil::CIHash(name.schema);
}

std::uint64_t number_of(Objects::Group group) { return static_cast<std::uint64_t>(group); }

Objects::Group group_when_behind(const Object& reader) {
  return reader.kind().refreshing().on_commit ? Objects::Group::kBehindOnCommit : Objects::Group::kBehind;
}

}  // namespace

ObjectPtr Objects::find(ObjectId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

ObjectPtr Objects::find(const Name& name, Category category) const {
  for (const ObjectId id : linked(names_, hash_of_name(name))) {
    ObjectPtr object = find(id);
    if (share_names(object->category(), category) && object->definition->name == name) return object;
  }
  return nullptr;
}

std::set<ObjectId> Objects::downstream_of(std::vector<ObjectId> ids) const {
  std::set<ObjectId> reached;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (reached.insert(ids[i]).second) std::ranges::copy(readers_of(ids[i]), std::back_inserter(ids));
  }
  return reached;
}

bool Objects::is_behind(const Object& reader) const {
  return groups_.contains({number_of(group_when_behind(reader)), reader.id});
}

void Objects::put(const ObjectPtr& object) {
  const ObjectPtr old = find(object->id);
  by_id_.put(object->id, object);
  if (!old || old->definition != object->definition) {
    if (old) link_definition(*old, false);
    link_definition(*object, true);
  }
  note_whether_behind(*object);

  const bool has_new_rows = old && old->contents.position != object->contents.position;
  if (old && !has_new_rows && old->contents.timeline.watermark == object->contents.timeline.watermark) return;
  for (const ObjectId id : readers_of(object->id)) {
    if (const ObjectPtr reader = find(id); !has_new_rows || !is_behind(*reader)) note_whether_behind(*reader);
  }
}

void Objects::erase(ObjectId id) {
  if (const ObjectPtr old = find(id)) link_definition(*old, false);
  by_id_.erase(id);
}

std::vector<ObjectId> Objects::linked(const Links& links, std::uint64_t number) {
  std::vector<ObjectId> ids;
  for (auto link = links.lower_bound({number, 0}); link != links.end() && link->first.first == number; ++link)
    ids.push_back(link->first.second);
  return ids;
}

void Objects::set_link(Links& links, std::uint64_t number, ObjectId id, bool is_linked) {
  if (!is_linked) return links.erase({number, id});
  if (!links.contains({number, id})) links.put({number, id});
}

void Objects::link_definition(const Object& object, bool is_linked) {
  static std::atomic<std::uint64_t> stamps;
  const Kind& kind = object.kind();
  if (!kind.is<Note>()) stamp_ = ++stamps;
  set_link(names_, hash_of_name(object.definition->name), object.id, is_linked);
  for (const ObjectId input : object.definition->dependencies)
    set_link(readers_, input, object.id, is_linked);
  set_link(groups_, number_of(Group::kSources), object.id, is_linked && kind.is<Source>());
  set_link(groups_, number_of(Group::kSinks), object.id, is_linked && kind.is<Sink>());
  set_link(groups_, number_of(Group::kExpiring), object.id, is_linked && kind.timing().expire_after != 0);
  set_link(groups_, number_of(Group::kClocked), object.id, is_linked && kind.timing().follows_clock);
  set_link(groups_, number_of(group_when_behind(object)), object.id, false);
}

bool Objects::has_work(const Object& reader) const {
  const Progress& progress = reader.progress;
  const auto has_moved = [&](const InputCursor& cursor) {
    const ObjectPtr input = find(cursor.input);
    return !input || input->has_moved_since(cursor);
  };
  return (reader.category() == Category::kMaterializedView && progress.fingerprint == 0) ||
         progress.always_stale || !progress.error.empty() || std::ranges::any_of(progress.cursors, has_moved);
}

void Objects::note_whether_behind(const Object& reader) {
  if (reader.category() != Category::kMaterializedView && !reader.kind().is<Sink>()) return;
  set_link(groups_, number_of(group_when_behind(reader)), reader.id, reader.progress.due || has_work(reader));
}

}  // namespace deltaic::store
