#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "index/run.hpp"

namespace deltaic {

/// A Z-set of entries, as a short list of immutable runs, oldest first. An entry's weight is the sum of its
/// weights in all runs. Copies are cheap and independent. Read it with a `Cursor`; make one with a `Sorter`.
struct Index {
  std::vector<RunPtr> runs;

  /// Adds another Z-set to this one.
  void add(const Index& change) { runs.insert(runs.end(), change.runs.begin(), change.runs.end()); }
  /// Counts entries that cancel, too. Loads nothing.
  std::uint64_t stored_entries() const;
  std::uint64_t stored_bytes() const;
};

/// The runs from here to the end are due to be merged: they have been read for as much work as merging them
/// takes, or the result is several times the largest, or they are all of the index and the first is no longer
/// most of it. So an index that is only written is seldom rewritten, and one that is probed has few runs.
/// Runs before `first_free` are left alone.
std::optional<std::size_t> due_for_merging(const Index& index, std::size_t first_free = 0);

/// One run with the same sum as `runs`, or null if everything cancels. Uses all cores if `spread`.
RunPtr merge_runs(std::span<const RunPtr> runs, BlobSpace& space, bool spread);

}  // namespace deltaic
