#include "index/index.hpp"

#include "base/parallel.hpp"
#include "index/cursor.hpp"

namespace deltaic {
namespace {

/// A run is merged with those after it once they reach this fraction of its size. A larger divisor means
/// fewer runs to probe and more rewriting.
constexpr std::uint64_t kSizeRatio = 2;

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
  for (std::size_t i = index.runs.size(); i-- > first_free;) {
    if (after * kSizeRatio >= index.runs[i]->entries) first = i;
    after += index.runs[i]->entries;
  }
  return first;
}

RunPtr merge_runs(std::span<const RunPtr> runs, BlobSpace& space, bool spread) {
  const Index index{{runs.begin(), runs.end()}};
  const std::size_t parts = spread ? hash_ranges_for(index.stored_entries()) : 1;
  RunWriter writer(space, parts);
  parallel_for(parts, spread, [&](Worker, std::size_t part) {
    const HashRange range = HashRange::part(part, parts);
    Cursor cursor(index);
    for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
      writer.part(part).add(cursor.entry());
    }
    writer.part(part).finish();
  });
  return writer.finish();
}

}  // namespace deltaic
