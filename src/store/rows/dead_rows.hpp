// The index of an object's dead rows. An entry's hash is a row id without its low bits, so the index is in
// the order of the ids. Its bytes are that id and then, if the changelog lists the row, its *death*: the
// count of changed rows at the end of the change that deleted it. Both are in the row encoding.
#pragma once

#include <array>
#include <map>

#include "index/cursor.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::store {

/// A set of row ids, which takes about a bit for each where they lie close.
class RowIdSet {
 public:
  /// Returns whether the id is new.
  bool insert(RowId id);
  bool contains(RowId id) const;
  std::uint64_t size() const { return size_; }

  /// In ascending order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [page, words] : pages_) {
      for (std::size_t word = 0; word < words.size(); ++word) {
        for (std::uint64_t bits = words[word]; bits != 0; bits &= bits - 1) {
          visit(page * kPageIds + static_cast<RowId>(64 * word) + std::countr_zero(bits));
        }
      }
    }
  }

 private:
  static constexpr RowId kPageIds = 1024;
  using Page = std::array<std::uint64_t, kPageIds / 64>;

  std::map<RowId, Page> pages_;
  std::uint64_t size_ = 0;
};

/// Walks the dead rows upwards from an id.
class DeadRowCursor {
 public:
  DeadRowCursor(const Index& dead, RowId from);

  /// The first dead id that is at least `id`, or the greatest of all ids. Ask in ascending order.
  RowId at_or_after(RowId id) {
    while (current_ < id) advance();
    return current_;
  }

  /// Of that row, or zero.
  std::uint64_t death() const { return death_; }

 private:
  void advance();
  void read();

  Cursor cursor_;
  RowId current_ = 0;
  std::uint64_t death_ = 0;
};

/// Of a segment that has dead rows.
const DeadIds& dead_ids_of(const Contents& contents, const Segment& segment);

/// Marks live rows as dead. A `death` of zero is for rows that no history will have.
void mark_dead(Contents& contents, const RowIdSet& ids, std::uint64_t death, BlobSpace& space);

/// For the changelog, and back. Those in a range are added to `ids`.
std::vector<IdList> list_ids(const RowIdSet& ids, BlobSpace& space);
void read_ids(const IdList& list, RowId first, RowId end, std::vector<RowId>& ids);

/// Takes the rows of segments that are gone out of the index of dead rows.
void forget_dead(Contents& contents, std::span<const Segment> removed, BlobSpace& space);

}  // namespace deltaic::store
