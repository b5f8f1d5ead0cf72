#include "store/index_merger.hpp"

#include <algorithm>

namespace deltaic::store {
namespace {

/// A commit merges this much itself, or this many times what it adds to the index. The result of a larger
/// merge is a file, whose sync would double the cost of a small commit.
constexpr std::uint64_t kBytesMergedInCommit = 256 << 10;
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

}  // namespace

void IndexMerger::install_finished(Snapshot& snapshot) {
  deferred_.clear();
  running_.remove_if([&](Merge& merge) {
    if (merge.output.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    RunPtr output;
    try {
      output = merge.output.get();
    } catch (const std::exception&) {
      background_failed_ = true;
      return true;
    }
    if (const auto found = snapshot.objects.find(merge.object); found != snapshot.objects.end()) {
      auto object = std::make_shared<Object>(*found->second);
      for_each_index(*object, [&](Index& index) { splice(index, merge.inputs, output); });
      found->second = std::move(object);
    }
    return true;
  });
}

void IndexMerger::merge_due_runs(Object& object) {
  for_each_index(object, [&](Index& index) { merge_due_runs(object.id, index); });
}

void IndexMerger::merge_due_runs(ObjectId object, Index& index) {
  const auto first = due_for_merging(index, first_free_run(index));
  if (!first) return;
  Index due{{index.runs.begin() + static_cast<std::ptrdiff_t>(*first), index.runs.end()}};
  if (!background_failed_ &&
      due.stored_bytes() > std::max(kBytesMergedInCommit, kMergedForEachNewByte * uncommitted_bytes(due))) {
    deferred_.push_back({object, std::move(due.runs)});
    return;
  }
  splice(index, due.runs, merge_runs(due.runs, space_, true));
  background_failed_ = false;
}

std::size_t IndexMerger::first_free_run(const Index& index) const {
  std::size_t first_free = 0;
  for (const Merge& merge : running_) {
    const auto last = std::ranges::find(index.runs, merge.inputs.back());
    if (last != index.runs.end())
      first_free = std::max<std::size_t>(first_free, last - index.runs.begin() + 1);
  }
  return first_free;
}

void IndexMerger::start_deferred() {
  for (Merge& merge : deferred_) {
    // Where no thread can be had, the merge runs when it is waited for.
    merge.output = std::async(std::launch::async | std::launch::deferred, [this, inputs = merge.inputs] {
      RunPtr output = merge_runs(inputs, space_, false);
      // The commit that installs it then has nothing to wait for.
      if (output) space_.make_durable({&output->blob, 1});
      return output;
    });
  }
  running_.splice(running_.end(), deferred_);
}

bool IndexMerger::wait() {
  for (const Merge& merge : running_) merge.output.wait();
  return !running_.empty();
}

}  // namespace deltaic::store
