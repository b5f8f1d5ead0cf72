#include "store/rows/dead_rows.hpp"

#include "base/check.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::store {
namespace {

std::uint32_t hash_of_id(RowId id) {
  return static_cast<std::uint32_t>(std::min<RowId>(id >> 8, UINT32_MAX));
}

/// Takes ids in ascending order.
class DeadRunWriter {
 public:
  DeadRunWriter(BlobSpace& space, Weight weight) : run_(space, 1), weight_(weight) {}

  void add(RowId id) {
    std::array<char, kMaxIntegerBytes> bytes{};
    run_.part(0).add({hash_of_id(id), {bytes.data(), encode_integer(bytes.data(), id)}, weight_});
  }

  void finish_into(Index& index) {
    run_.part(0).finish();
    if (RunPtr run = run_.finish()) index.runs.push_back(std::move(run));
  }

 private:
  RunWriter run_;
  Weight weight_;
};

}  // namespace

bool RowIdSet::insert(RowId id) {
  const RowId page = id / kPageIds;
  const bool is_last = !pages_.empty() && pages_.rbegin()->first == page;
  std::uint64_t& word = (is_last ? pages_.rbegin()->second : pages_[page])[id % kPageIds / 64];
  const std::uint64_t bit = std::uint64_t{1} << (id % 64);
  if ((word & bit) != 0) return false;
  word |= bit;
  ++size_;
  return true;
}

DeadRowCursor::DeadRowCursor(const Index& dead, RowId from) : cursor_(dead) {
  cursor_.seek(hash_of_id(from));
  read();
}

void DeadRowCursor::advance() {
  cursor_.next();
  read();
}

void DeadRowCursor::read() {
  if (!cursor_.valid()) {
    current_ = std::numeric_limits<RowId>::max();
    return;
  }
  const char* bytes = cursor_.entry().bytes.data();
  current_ = decode_integer(bytes);
}

void mark_dead(Contents& contents, const RowIdSet& ids, BlobSpace& space) {
  if (ids.size() == 0) return;
  DeadRunWriter run(space, 1);
  auto segment = contents.segments.begin();
  ids.for_each([&](RowId id) {
    while (segment != contents.segments.end() && segment->piece.end_row_id <= id) ++segment;
    check(segment != contents.segments.end() && segment->live_rows() > 0, "a deleted row is in no segment");
    ++segment->dead_rows;
    run.add(id);
  });
  run.finish_into(contents.dead);
  contents.rows -= ids.size();
}

void forget_dead(Contents& contents, std::span<const Segment> removed, BlobSpace& space) {
  if (std::ranges::all_of(contents.segments, [](const Segment& segment) { return segment.dead_rows == 0; })) {
    contents.dead = {};
    return;
  }
  DeadRunWriter run(space, -1);
  for (const Segment& segment : removed) {
    if (segment.dead_rows == 0) continue;
    DeadRowCursor dead(contents.dead, segment.piece.first_row_id);
    for (RowId id = dead.at_or_after(segment.piece.first_row_id); id < segment.piece.end_row_id;
         id = dead.at_or_after(id + 1)) {
      run.add(id);
    }
  }
  run.finish_into(contents.dead);
}

}  // namespace deltaic::store
