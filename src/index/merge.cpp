#include "index/cursor.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic {
namespace {

/// Merges one range of hashes. Which run comes next cannot be predicted, so it is chosen without a branch, by
/// a number that orders nearly all entries: the hash, the first bytes, and in the lowest bits the run.
class RangeMerger {
 public:
  RangeMerger(std::span<const RunPtr> runs, HashRange range) : last_hash_(range.last), ranks_(runs.size()) {
    cursors_.reserve(runs.size());
    for (const RunPtr& run : runs) {
      const bool found = cursors_.emplace_back(*run).seek(range.first, {});
      rank(cursors_.size() - 1, found);
    }
  }

  void write(RunWriter::Part& out) {
    for (UInt128 first = least(); first != kEnded;) {
      const std::size_t run = static_cast<std::uint32_t>(first);
      const Entry entry = cursors_[run].entry();
      rank(run, cursors_[run].next());
      const UInt128 taken = std::exchange(first, least());
      if (!ties(first, taken)) {
        out.add(entry);
        continue;
      }
      write_ties(entry, taken, out);
      first = least();
    }
    out.finish();
  }

 private:
  static constexpr UInt128 kEnded = ~UInt128{0};

  static bool ties(UInt128 rank, UInt128 with) { return rank != kEnded && (rank ^ with) >> 32 == 0; }

  void rank(std::size_t run, bool found) {
    const Entry& entry = cursors_[run].entry();
    if (!found || entry.hash > last_hash_) {
      ranks_[run] = kEnded;
      return;
    }
    const std::size_t size = entry.bytes.size();
    // The run's padding allows a whole word.
    const std::uint64_t word = __builtin_bswap64(load<std::uint64_t>(entry.bytes.data()));
    const std::uint64_t prefix = size >= sizeof word ? word : word & ~(UINT64_MAX >> (8 * size));
    ranks_[run] = UInt128{entry.hash} << 96 | UInt128{prefix} << 32 | run;
  }

  UInt128 least() const {
    UInt128 least = kEnded;
    for (const UInt128 rank : ranks_) least = rank < least ? rank : least;
    return least;
  }

  /// Writes all entries that tie with one that has been taken from its run already.
  void write_ties(const Entry& taken, UInt128 taken_rank, RunWriter::Part& out) {
    tied_.clear();
    for (std::size_t run = 0; run < ranks_.size(); ++run) {
      if (ties(ranks_[run], taken_rank)) tied_.push_back(run);
    }
    const auto bytes_of = [&](std::size_t run) { return cursors_[run].entry().bytes; };
    for (bool is_taken_written = false; !tied_.empty() || !is_taken_written;) {
      Entry sum = is_taken_written ? cursors_[tied_[0]].entry() : taken;
      bool is_taken_first = !is_taken_written;
      equal_.clear();
      for (const std::size_t run : tied_) {
        const int order = compare_bytes(bytes_of(run), sum.bytes);
        if (order > 0) continue;
        if (order < 0) {
          sum.bytes = bytes_of(run);
          is_taken_first = false;
          equal_.clear();
        }
        equal_.push_back(run);
      }
      sum.weight = is_taken_first ? taken.weight : 0;
      is_taken_written |= is_taken_first;
      for (const std::size_t run : equal_) {
        sum.weight += cursors_[run].entry().weight;
        rank(run, cursors_[run].next());
        if (!ties(ranks_[run], taken_rank)) std::erase(tied_, run);
      }
      if (sum.weight != 0) out.add(sum);
    }
  }

  std::uint32_t last_hash_;
  std::vector<RunCursor> cursors_;
  std::vector<UInt128> ranks_;
  std::vector<std::size_t> tied_;
  std::vector<std::size_t> equal_;
};

}  // namespace

RunPtr merge_runs(std::span<const RunPtr> runs, BlobSpace& space, bool spread) {
  const std::size_t parts = spread ? hash_ranges_for(Index{{runs.begin(), runs.end()}}.stored_entries()) : 1;
  RunWriter writer(space, parts);
  parallel_for(parts, spread, [&](Worker, std::size_t part) {
    RangeMerger(runs, HashRange::part(part, parts)).write(writer.part(part));
  });
  return writer.finish();
}

}  // namespace deltaic
