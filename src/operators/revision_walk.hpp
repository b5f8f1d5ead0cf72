#pragma once

#include "operators/group.hpp"

namespace deltaic::operators {

/// Reads the rows that an index has before or after a step, in order. Unlike a `Group`, it goes to keys in
/// any order.
class RevisionWalk {
 public:
  explicit RevisionWalk(const Revision& rows) : stored_(rows.before), change_(rows.change) {}

  /// As for a `Cursor`.
  void seek(std::uint32_t hash) {
    stored_.seek(hash);
    change_.seek(hash);
  }
  void seek_key(std::uint32_t hash, std::string_view key) {
    stored_.seek_key(hash, key);
    change_.seek_key(hash, key);
  }

  bool valid() const { return stored_.valid() || change_.valid(); }

  /// Returns the next row, and moves past it.
  Row take() {
    int order = stored_.valid() ? -1 : 1;
    if (stored_.valid() && change_.valid()) order = compare(stored_.entry(), change_.entry());
    Row row{(order <= 0 ? stored_ : change_).entry().bytes};
    if (order <= 0) {
      row.before = row.after = stored_.entry().weight;
      stored_.next();
    }
    if (order >= 0) {
      row.after += change_.entry().weight;
      change_.next();
    }
    return row;
  }

 private:
  Cursor stored_;
  Cursor change_;
};

}  // namespace deltaic::operators
