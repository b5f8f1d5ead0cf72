#include "store/upkeep/index_merger.hpp"

#include <algorithm>

#include "base/sizes.hpp"
#include "index/id_run.hpp"
#include "store/rows/row_fetcher.hpp"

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

/// Runs of ids lose the entries of the rows that the object no longer has.
RunPtr merge(const Object& object, IndexForm form, std::span<const RunPtr> runs, BlobSpace& space,
             bool spread) {
  if (form == IndexForm::kZSet) return merge_runs(runs, space, spread);
  RowFetcher rows(object, {});
  return merge_id_runs(runs, space, object.contents.rows,
                       [&](RowId id) { return rows.find_live(id).has_value(); });
}

std::optional<std::size_t> first_due(const Object& object, const Index& index, IndexForm form,
                                     std::size_t first_free) {
  const bool is_mostly_dead =
      form == IndexForm::kIds && index.stored_entries() > 2 * object.contents.rows + sizes().few_dead_rows;
  return is_mostly_dead && first_free == 0 ? 0 : due_for_merging(index, first_free);
}

}  // namespace

void merge_due_runs(Object& object, BlobFolder& blobs, BackgroundUpkeep& background) {
  for_each_index(object, [&](Index& index, IndexForm form) {
    const auto first = first_due(object, index, form, first_free_run(index, background));
    if (!first) return;
    const Index due{{index.runs.begin() + static_cast<std::ptrdiff_t>(*first), index.runs.end()}};
    // A run of ids has several times as many entries in its bytes.
    const std::uint64_t work = due.stored_bytes() * (form == IndexForm::kIds ? 4 : 1);
    if (work <= std::max(sizes().bytes_merged_in_commit, kMergedForEachNewByte * uncommitted_bytes(due)))
      return splice(index, due.runs, merge(object, form, due.runs, blobs, true));

    const Object then = form == IndexForm::kIds ? Object{.contents = object.contents} : Object{};
    background.defer(object, due.runs.back()->blob, [&blobs, then, form, inputs = due.runs] {
      const RunPtr output = merge(then, form, inputs, blobs, false);
      for (const RunPtr& input : inputs) input->blob->check_reads();
      for (const Segment& segment : then.contents.segments) segment.piece.blob->check_reads();
      if (output) blobs.make_durable({&output->blob, 1});
      return [inputs, output](Object& later) {
        for_each_index(later, [&](Index& each, IndexForm /*form*/) { splice(each, inputs, output); });
      };
    });
  });
}

void merge_uncommitted_runs(Object& object, BlobSpace& blobs) {
  for_each_index(object, [&](Index& index, IndexForm form) {
    const auto committed =
        std::ranges::count_if(index.runs, [](const RunPtr& run) { return run->blob->is_committed(); });
    const auto first = due_for_merging(index, committed);
    if (!first) return;
    const std::vector<RunPtr> due(index.runs.begin() + static_cast<std::ptrdiff_t>(*first), index.runs.end());
    splice(index, due, merge(object, form, due, blobs, false));
  });
}

void merge_all_runs(const Transaction& transaction, Object& object) {
  for_each_index(object, [&](Index& index, IndexForm form) {
    transaction.check_interrupt();
    const bool may_have_dead = form == IndexForm::kIds && index.stored_entries() != object.contents.rows;
    if (index.runs.size() <= (may_have_dead ? 0 : 1)) return;
    const RunPtr merged =
        merge(object, form, index.runs, transaction.blobs(), index.stored_entries() >= kRowsWorthAThread);
    index.runs.assign(merged ? 1 : 0, merged);
  });
}

}  // namespace deltaic::store
