#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <algorithm>
#include "store/catalog/kind.hpp"

namespace deltaic::store {

/// The dead rows of one segment, in a form that answers at once. It is filled when it is first needed, and
/// all snapshots in which the segment has the same dead rows share it. Safe from any thread.
class DeadIds {
 public:
  /// The segment has so many rows, with ids in this half-open range.
  DeadIds(RowId first, RowId end, std::uint64_t rows);

  /// Calls `read`, which gives them in order, unless it has been filled.
  void fill(const std::function<std::vector<RowId>()>& read) const;

  bool is_filled() const { return is_filled_; }

  /// With more ids, which ascend. It is filled if this is.
  std::shared_ptr<const DeadIds> with(std::span<const RowId> more) const;

  /// Requires it to be filled, and the id to be in the range.
  bool contains(RowId id) const {
    if (words_ == 0) return std::binary_search(sorted_.begin(), sorted_.end(), id);
    const auto bit = static_cast<std::uint64_t>(id - first_);
    return (bits_[bit / 64] >> bit % 64 & 1) != 0;
  }

  /// False only if none lies between these two, both included.
  bool may_have_any(RowId least, RowId greatest) const;

 private:
  DeadIds(RowId first, std::size_t words) : first_(first), words_(words) {}

  void add(std::span<const RowId> ids) const;

  RowId first_;
  /// Zero if the segment's ids lie too far apart for a bit each.
  std::size_t words_;
  mutable std::mutex filling_;
  mutable std::atomic<bool> is_filled_ = false;
  mutable std::vector<std::uint64_t> bits_;
  mutable std::vector<RowId> sorted_;
};

}  // namespace deltaic::store
