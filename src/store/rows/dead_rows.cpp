#include "store/rows/dead_rows.hpp"

#include "base/check.hpp"
#include "base/sizes.hpp"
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

  void add(RowId id, std::uint64_t death) {
    std::array<char, 2 * kMaxIntegerBytes> bytes{};
    char* end = encode_integer(bytes.data(), id);
    if (death != 0) end = encode_integer(end, static_cast<std::int64_t>(death));
    run_.part(0).add({hash_of_id(id), {bytes.data(), end}, weight_});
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

bool RowIdSet::contains(RowId id) const {
  const auto page = pages_.find(id / kPageIds);
  return page != pages_.end() && (page->second[id % kPageIds / 64] >> id % 64 & 1) != 0;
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
  death_ = bytes < std::to_address(cursor_.entry().bytes.end()) ? decode_integer(bytes) : 0;
}

const DeadIds& dead_ids_of(const Contents& contents, const Segment& segment) {
  segment.dead_ids->fill([&] {
    std::vector<RowId> ids;
    DeadRowCursor dead(contents.dead, segment.piece.first_row_id);
    for (RowId id = dead.at_or_after(segment.piece.first_row_id); id < segment.piece.end_row_id;
         id = dead.at_or_after(id + 1))
      ids.push_back(id);
    // They outlast this statement, and its own check.
    for (const RunPtr& run : contents.dead.runs) run->blob->check_reads();
    return ids;
  });
  return *segment.dead_ids;
}

void mark_dead(Contents& contents, const RowIdSet& ids, std::uint64_t death, BlobSpace& space) {
  if (ids.size() == 0) return;
  DeadRunWriter run(space, 1);
  auto segment = contents.segments.begin();
  std::vector<RowId> own;
  const auto leave_segment = [&] {
    if (own.empty()) return;
    if (segment->dead_rows == 0) {
      segment->set_dead_rows(own.size());
      segment->dead_ids->fill([&] { return own; });
    } else {
      segment->dead_rows += own.size();
      segment->dead_ids = segment->dead_ids->with(own);
    }
    own.clear();
  };
  ids.for_each([&](RowId id) {
    for (; segment != contents.segments.end() && segment->piece.end_row_id <= id; ++segment) leave_segment();
    check(segment != contents.segments.end() && segment->piece.first_row_id <= id &&
              segment->live_rows() > own.size(),
          "a deleted row is in no segment");
    own.push_back(id);
    run.add(id, death);
  });
  leave_segment();
  run.finish_into(contents.dead);
  contents.rows -= ids.size();
}

std::vector<IdList> list_ids(const RowIdSet& ids, BlobSpace& space) {
  std::vector<IdList> lists;
  const auto close = [&](IdList& list) {
    if (list.few.size() <= sizes().listed_id_bytes) return;
    BlobWriter blob(space, BlobKind::kRunFile, SIZE_MAX);
    blob.append(std::exchange(list.few, {}));
    list.many = blob.finish();
  };
  ids.for_each([&](RowId id) {
    if (lists.empty() || lists.back().count == sizes().piece_rows / 4) {
      if (!lists.empty()) close(lists.back());
      lists.push_back({.first = id, .end = id + 1});
    }
    IdList& list = lists.back();
    std::array<char, kMaxVarintBytes> bytes{};
    list.few.append(bytes.data(), put_varint(bytes.data(), id + 1 - std::exchange(list.end, id + 1)));
    ++list.count;
  });
  if (!lists.empty()) close(lists.back());
  return lists;
}

void read_ids(const IdList& list, RowId first, RowId end, std::vector<RowId>& ids) {
  const char* in = list.many ? list.many->read(0, list.many->size()) : list.few.data();
  RowId id = list.first;
  for (std::uint64_t i = 0; i < list.count; ++i) {
    id += static_cast<RowId>(take_varint(in));
    if (id >= first && id < end) ids.push_back(id);
  }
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
      run.add(id, dead.death());
    }
  }
  run.finish_into(contents.dead);
}

}  // namespace deltaic::store
