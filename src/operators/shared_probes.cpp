#include "operators/shared_probes.hpp"

namespace deltaic::operators {

KnownProbes::Slot& KnownProbes::slot_of(std::uint32_t hash) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t place = hash & mask;
  while (slots_[place].is_used && slots_[place].hash != hash) place = (place + 1) & mask;
  return slots_[place];
}

void KnownProbes::make_room(std::size_t more) {
  constexpr std::size_t kMostRemembered = 1 << 16;
  if (std::max(used_, rows_.size() / 4) > kMostRemembered) {
    slots_.clear();
    rows_.clear();
    used_ = 0;
  }
  if (2 * (used_ + more) <= slots_.size()) return;
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::bit_ceil(4 * (used_ + more))))) {
    if (slot.is_used) slot_of(slot.hash) = slot;
  }
}

std::vector<KnownProbes::Rows> KnownProbes::find(std::span<const std::uint32_t> hashes,
                                                 store::IndexProbe& probe, store::RowFetcher& fetcher,
                                                 store::RowId end, std::vector<store::Found>& rows) {
  // Of more, a probe often wants only the first that matches.
  constexpr std::size_t kMostIds = 10;
  const std::lock_guard lock(mutex_);
  make_room(hashes.size());
  std::vector<std::uint32_t> unknown;
  std::ranges::copy_if(hashes, std::back_inserter(unknown),
                       [&](std::uint32_t hash) { return !slot_of(hash).is_used; });
  probe.look_up(unknown);
  for (std::size_t i = 0; i < unknown.size(); ++i) {
    Slot& slot = slot_of(unknown[i]);
    if (slot.is_used) continue;
    const auto first = static_cast<std::uint32_t>(rows_.size());
    const bool are_many = probe.count(i) > kMostIds;
    probe.for_each_id(i, [&](store::RowId id) {
      if (are_many || id >= end) return false;
      if (const auto row = fetcher.find_live(id)) rows_.push_back(*row);
      return true;
    });
    slot = {unknown[i],
            true,
            {first, are_many ? Rows::kTooMany : static_cast<std::uint32_t>(rows_.size() - first)}};
    ++used_;
  }

  std::vector<Rows> found;
  found.reserve(hashes.size());
  rows.clear();
  for (const std::uint32_t hash : hashes) {
    const Rows known = slot_of(hash).rows;
    found.push_back({static_cast<std::uint32_t>(rows.size()), known.count});
    for (std::uint32_t i = 0; known.count != Rows::kTooMany && i < known.count; ++i)
      rows.push_back(rows_[known.first + i]);
  }
  return found;
}

}  // namespace deltaic::operators
