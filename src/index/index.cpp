#include "index/index.hpp"

#include <algorithm>

namespace deltaic {
namespace {

/// Runs that nobody reads are merged once the result is this many times the largest of them.
constexpr std::uint64_t kGrowthByMerging = 6;
/// All runs are merged once the later ones reach this fraction of the first, which bounds cancelled entries.
constexpr std::uint64_t kFirstRunRatio = 2;
/// Having a run at all costs about as much as this many entries.
constexpr std::uint64_t kEntriesInOverhead = 64;

}  // namespace

std::uint64_t Index::stored_entries() const {
  std::uint64_t entries = 0;
  for (const RunPtr& run : runs) entries += run->entries;
  return entries;
}

std::uint64_t Index::stored_bytes() const {
  std::uint64_t bytes = 0;
  for (const RunPtr& run : runs) bytes += run->blob->size();
  return bytes;
}

std::optional<std::size_t> due_for_merging(const Index& index, std::size_t first_free) {
  std::optional<std::size_t> first;
  std::uint64_t after = 0;
  std::uint64_t largest = 0;
  std::uint64_t reads = 0;
  for (std::size_t i = index.runs.size(); i-- > first_free;) {
    const std::uint64_t size = index.runs[i]->entries + kEntriesInOverhead;
    largest = std::max(largest, size);
    if (reads >= after + size || after + size >= kGrowthByMerging * largest ||
        (i == 0 && after * kFirstRunRatio >= size))
      first = i;
    after += size;
    reads += index.runs[i]->reads.load(std::memory_order_relaxed);
  }
  return first;
}

}  // namespace deltaic
