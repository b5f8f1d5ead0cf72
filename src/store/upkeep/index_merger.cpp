#include "store/upkeep/index_merger.hpp"

#include <algorithm>

#include "base/sizes.hpp"

namespace deltaic::store {
namespace {

/// A commit also merges this many times what it adds to the index.
constexpr std::uint64_t kMergedForEachNewByte = 4;

std::uint64_t uncommitted_bytes(const Index& index) {
  std::uint64_t bytes = 0;
  for (const RunPtr& run : index.runs) bytes += run->blob->is_committed() ? 0 : run->blob->size();
  return bytes;
}

/// Puts `output`, which may be null, in place of `inputs` if the index still has them.
void splice(Index& index, const std::vector<RunPtr>& inputs, const RunPtr& output) {
  const auto found = std::ranges::search(index.runs, inputs);
  if (found.empty()) return;
  const auto place = index.runs.erase(found.begin(), found.end());
  if (output) index.runs.insert(place, output);
}

std::size_t first_free_run(const Index& index, const BackgroundUpkeep& background) {
  std::size_t first = index.runs.size();
  while (first > 0 && !background.ends_a_merge(index.runs[first - 1]->blob)) --first;
  return first;
}

}  // namespace

void merge_due_runs(Object& object, BlobFolder& blobs, BackgroundUpkeep& background) {
  for_each_index(object, [&](Index& index) {
    const auto first = due_for_merging(index, first_free_run(index, background));
    if (!first) return;
    const Index due{{index.runs.begin() + static_cast<std::ptrdiff_t>(*first), index.runs.end()}};
    if (due.stored_bytes() <=
        std::max(sizes().bytes_merged_in_commit, kMergedForEachNewByte * uncommitted_bytes(due)))
      return splice(index, due.runs, merge_runs(due.runs, blobs, true));
    background.defer(object, due.runs.back()->blob, [&blobs, inputs = due.runs] {
      const RunPtr output = merge_runs(inputs, blobs, false);
      for (const RunPtr& input : inputs) input->blob->check_reads();
      if (output) blobs.make_durable({&output->blob, 1});
      return [inputs, output](Object& later) {
        for_each_index(later, [&](Index& each) { splice(each, inputs, output); });
      };
    });
  });
}

}  // namespace deltaic::store
