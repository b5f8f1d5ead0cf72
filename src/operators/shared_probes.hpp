#pragma once

#include <mutex>
#include "store/rows/index_probe.hpp"
#include "store/rows/row_fetcher.hpp"

namespace deltaic::operators {

/// What one index has given for the hashes that were looked up. The views that are refreshed together mostly
/// probe it for the same changes. Safe from any thread.
class KnownProbes {
 public:
  /// Some of the rows that `find` gives.
  struct Rows {
    static constexpr std::uint32_t kTooMany = UINT32_MAX;
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  /// Gives the live rows below `end` for each hash, or `kTooMany`. It looks up those that are new to it.
  std::vector<Rows> find(std::span<const std::uint32_t> hashes, store::IndexProbe& probe,
                         store::RowFetcher& fetcher, store::RowId end, std::vector<store::Found>& rows);

 private:
  struct Slot {
    std::uint32_t hash = 0;
    bool is_used = false;
    Rows rows;
  };

  Slot& slot_of(std::uint32_t hash);
  void make_room(std::size_t more);

  std::mutex mutex_;
  std::vector<Slot> slots_;
  std::size_t used_ = 0;
  std::vector<store::Found> rows_;
};

/// Those of all indexes. The tables must not change while it lives.
class SharedProbes {
 public:
  KnownProbes& of(store::ObjectId table, const store::IndexKey& key, store::RowId end) {
    const std::lock_guard lock(mutex_);
    return known_[{table, key, end}];
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<store::ObjectId, store::IndexKey, store::RowId>, KnownProbes> known_;
};

}  // namespace deltaic::operators
