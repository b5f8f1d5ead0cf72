#pragma once

#include <span>

#include "index/cursor.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

struct Key {
  std::uint32_t hash = 0;
  std::string_view bytes;
};

/// An entry with its weight before and after a step.
struct Row {
  std::string_view bytes;
  Weight before = 0;
  Weight after = 0;

  bool changed() const { return before != after; }
};

/// Visits the keys that a change touches within one range of hashes, and reads the rows of the key at hand.
/// Use one for each worker.
///
///     while (group.enter_next()) {
///       for (group.seek(); group.valid(); group.next()) use(group.row());
///     }
class Group {
 public:
  Group(const Revision& revision, const Layout& layout, HashRange range);
  /// For a group whose rows are read mostly at the keys of another change than its own.
  void expect(const Index& probes) { stored_.expect(probes); }

  /// Leaves out each key's changes after the first `count`.
  void take_only_first(std::uint64_t count) { most_changes_ = count; }

  /// Goes to the next key that has changes, if there is one.
  bool enter_next();
  /// The same for two groups with keys of the same types: both go to the next key that has changes in either.
  static bool enter_next(Group& left, Group& right);
  /// Passes over the changes of both groups up to the next hash that they have in common, if there is one.
  static bool skip_unmatched(Group& left, Group& right);
  /// Goes to this key, which must not lie beyond the next one that has changes.
  void enter(const Key& key) {
    key_ = key;
    gather_changes();
  }

  const Key& key() const { return key_; }
  /// The key's changes, in order.
  std::span<const Entry> changes() const { return changes_; }
  /// One of them with its real weights. Ends any walk.
  Row resolve(const Entry& change);

  /// Starts a walk over the rows that the key has before or after the step, in order.
  void seek() { seek(key_.bytes); }
  /// The same, from the first that is not less than `from`, which starts with the key.
  void seek(std::string_view from);
  /// The same, from the first for which `before` is false. It must be true for a prefix of them.
  void seek_past(const std::function<bool(std::string_view)>& before);
  bool valid() const { return valid_; }
  const Row& row() const { return row_; }
  void next();

 private:
  void gather_changes();
  bool has_pending() const { return pending_.valid() && pending_.entry().hash <= last_hash_; }

  const Layout& layout_;
  std::uint32_t last_hash_;
  std::uint64_t most_changes_ = UINT64_MAX;
  Cursor stored_;
  Cursor pending_;
  Key key_;
  std::pmr::vector<Entry> changes_;
  std::size_t next_change_ = 0;
  bool valid_ = false;
  Row row_;
};

}  // namespace deltaic::operators
