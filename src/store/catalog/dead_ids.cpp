#include "store/catalog/dead_ids.hpp"

namespace deltaic::store {

DeadIds::DeadIds(RowId first, RowId end, std::uint64_t rows) : first_(first) {
  constexpr std::uint64_t kMostBitsForARow = 16;
  const auto range = static_cast<std::uint64_t>(end - first);
  words_ = range <= kMostBitsForARow * rows ? (range + 63) / 64 : 0;
}

void DeadIds::fill(const std::function<std::vector<RowId>()>& read) const {
  if (is_filled_) return;
  const std::lock_guard lock(filling_);
  if (!is_filled_) add(read());
}

std::shared_ptr<const DeadIds> DeadIds::with(std::span<const RowId> more) const {
  std::shared_ptr<const DeadIds> next(new DeadIds(first_, words_));
  if (!is_filled_) return next;
  next->bits_ = bits_;
  next->sorted_ = sorted_;
  next->add(more);
  return next;
}

bool DeadIds::may_have_any(RowId least, RowId greatest) const {
  if (words_ == 0)
    return std::ranges::lower_bound(sorted_, least) != std::ranges::upper_bound(sorted_, greatest);
  return std::any_of(bits_.begin() + (least - first_) / 64, bits_.begin() + (greatest - first_) / 64 + 1,
                     [](std::uint64_t word) { return word != 0; });
}

void DeadIds::add(std::span<const RowId> ids) const {
  bits_.resize(words_);
  if (words_ == 0) {
    const auto added = sorted_.insert(sorted_.end(), ids.begin(), ids.end());
    std::inplace_merge(sorted_.begin(), added, sorted_.end());
  } else {
    for (const RowId id : ids) bits_[(id - first_) / 64] |= std::uint64_t{1} << (id - first_) % 64;
  }
  is_filled_ = true;
}

}  // namespace deltaic::store
