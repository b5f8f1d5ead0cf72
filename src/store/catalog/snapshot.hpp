#pragma once

#include <set>
#include <span>

#include "store/catalog/object.hpp"

namespace deltaic::store {

/// A store's objects by id, with the graph of who reads whom. A copy costs nothing, and a change or a
/// question costs what it reaches, however many objects there are.
class Objects {
 public:
  /// The objects that work is looked for in.
  enum class Group : std::uint8_t {
    kSources,
    kSinks,
    kExpiring,
    /// The tables whose watermarks follow the clock.
    kClocked,
    /// The views and sinks that have work to do with their inputs as those are, by whether they refresh on
    /// commit.
    kBehind,
    kBehindOnCommit,
  };

  auto begin() const { return by_id_.begin(); }
  auto end() const { return by_id_.end(); }
  std::size_t size() const { return by_id_.size(); }
  bool empty() const { return by_id_.empty(); }
  bool contains(ObjectId id) const { return by_id_.contains(id); }

  /// Null if there is none.
  ObjectPtr find(ObjectId id) const;
  /// Looks among the categories that share their names with this one: tables and all views do.
  ObjectPtr find(const Name& name, Category category) const;
  /// These two go by id.
  std::vector<ObjectId> readers_of(ObjectId id) const { return linked(readers_, id); }
  std::vector<ObjectId> members(Group group) const {
    return linked(groups_, static_cast<std::uint64_t>(group));
  }
  /// These objects, and all that read them at any remove.
  std::set<ObjectId> downstream_of(std::vector<ObjectId> ids) const;
  bool is_behind(const Object& reader) const;
  /// The same without regard to the clock. A view that reads it is always behind.
  bool has_work(const Object& reader) const;

  /// Two sets of objects in one process that have the same stamp have the same definitions, apart from notes.
  std::uint64_t stamp() const { return stamp_; }

  /// Calls `visit(old, now)` for each object that is not as in `before`, by id. Either may be null.
  template <class Visit>
  void for_each_change(const Objects& before, const Visit& visit) const {
    by_id_.for_each_change(before.by_id_, visit);
  }

  void put(const ObjectPtr& object);
  void erase(ObjectId id);

 private:
  /// Pairs of a number and an object.
  using Links = PersistentMap<std::pair<std::uint64_t, ObjectId>, bool>;

  static std::vector<ObjectId> linked(const Links& links, std::uint64_t number);
  static void set_link(Links& links, std::uint64_t number, ObjectId id, bool is_linked);
  void link_definition(const Object& object, bool is_linked);
  void note_whether_behind(const Object& reader);

  PersistentMap<ObjectId, ObjectPtr> by_id_;
  /// By the hash of a name, by input, and by group.
  Links names_;
  Links readers_;
  Links groups_;
  std::uint64_t stamp_ = 0;
};

/// Every object of a store at one moment.
struct Snapshot {
  /// Counts all commits, also those that leave the version as it is.
  std::uint64_t sequence = 0;
  Version version = 0;
  ObjectId next_object_id = 1;
  Objects objects;
  /// It is of an earlier format, which can only be read until it is upgraded.
  bool needs_upgrade = false;
  /// On a shard: the number by which the head knows this commit.
  std::uint64_t epoch = 0;
};

using SnapshotPtr = std::shared_ptr<const Snapshot>;

}  // namespace deltaic::store
