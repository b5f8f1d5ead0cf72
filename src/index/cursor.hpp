#pragma once

#include <functional>
#include <vector>

#include "base/parallel.hpp"
#include "index/index.hpp"

namespace deltaic {

/// A place in one run.
class RunCursor {
 public:
  static constexpr std::size_t kHashesFetchedAtOnce = 32;

  explicit RunCursor(const Run& run) : directory_(*run.blob), entries_(run.entries) {}

  /// These return whether the cursor stands on an entry.
  bool seek(std::uint32_t hash, std::string_view bytes);
  /// Goes to the first entry for which `before` is false. It must be true for a prefix of the run.
  bool seek_past(const std::function<bool(const Entry&)>& before);
  bool next() { return ++slot_ < block_.count() ? read() : next_block(); }
  bool previous();
  /// Makes a `seek` of these hashes quicker if it comes soon. They are at most `kHashesFetchedAtOnce`.
  void prefetch(std::span<const std::uint32_t> hashes) const;

  const Entry& entry() const { return entry_; }

 private:
  bool read() {
    entry_ = block_.entry(slot_);
    return true;
  }
  bool next_block();
  void open(std::size_t block);

  Directory directory_;
  std::uint64_t entries_;
  std::size_t block_number_ = SIZE_MAX;
  Block block_;
  std::size_t slot_ = 0;
  Entry entry_;
};

/// Reads an index in order, with weights summed over its runs and zeros left out. Entries' bytes stay valid
/// while the runs live, and are followed by `kDecodePadding` readable bytes. Use one for each thread.
///
///     for (cursor.seek_key(hash, key); cursor.valid(); cursor.next()) use(cursor.entry());
class Cursor {
 public:
  explicit Cursor(Index index);

  /// A hint that the coming seeks are mostly for the keys of `probes`, in order. The cursor then fetches
  /// memory for several at once, and does not wait for each in turn.
  void expect(const Index& probes);

  /// Goes to the first entry with at least this hash, and runs on to the end of the index.
  void seek(std::uint32_t hash);
  /// Goes to the first entry of `key`, and stops after its last. `key` must outlive the walk.
  void seek_key(std::uint32_t hash, std::string_view key) { seek_key(hash, key, key); }
  /// The same, from the first entry that is not less than `from`, which starts with the key.
  void seek_key(std::uint32_t hash, std::string_view key, std::string_view from);
  /// The same, from the first entry for which `before` is false. It is asked only about entries of this key,
  /// and must be true for a prefix of them, cancelled ones included.
  void seek_key_past(std::uint32_t hash, std::string_view key,
                     const std::function<bool(std::string_view)>& before);
  /// Walks the entries of `key` backwards, from the last one that is less than `below`.
  void seek_key_backwards(std::uint32_t hash, std::string_view key, std::string_view below);

  bool valid() const { return valid_; }
  const Entry& entry() const { return entry_; }
  void next() {
    if (active_.size() != 1) return merge_next();
    RunCursor& run = runs_[active_[0]];
    entry_ = run.entry();
    valid_ = true;
    if (!advance(run)) active_.clear();
  }

  /// The weight of exactly these bytes. Ends any walk.
  std::int64_t weight_of(std::uint32_t hash, std::string_view bytes);

 private:
  template <class Position>
  void start(Position position);
  void bound(std::uint32_t hash, std::string_view key, bool backwards);
  void before_seek(std::uint32_t hash);
  void prefetch_from(std::uint32_t hash);
  void count_reads(std::uint64_t reads);
  void merge_next();
  void advance_first();
  /// Moves `active_[from]` past the later runs whose entries come first.
  void sink(std::size_t from);
  bool within_key(const Entry& entry) const {
    return !bounded_ || (entry.hash == hash_ && starts_with_bytes(entry.bytes, key_));
  }
  bool advance(RunCursor& run) const {
    return (backwards_ ? run.previous() : run.next()) && within_key(run.entry());
  }

  Index index_;
  std::vector<RunCursor> runs_;
  /// The runs that have entries left, each standing one past `entry_`, in the order of those entries.
  std::vector<std::uint32_t> active_;
  /// What `expect` was given, the place in it of the first hash not yet fetched, and the runs that gain by
  /// it.
  RunPtr probes_;
  std::optional<RunCursor> upcoming_;
  std::uint64_t fetched_below_ = UINT64_MAX;
  std::vector<std::uint32_t> distant_;
  /// Not yet added to the runs' own counts.
  std::uint64_t reads_ = 0;
  bool bounded_ = false;
  bool backwards_ = false;
  std::uint32_t hash_ = 0;
  std::string_view key_;
  bool valid_ = false;
  Entry entry_;
};

/// One of the ranges of hashes into which work on an index is split among threads.
struct HashRange {
  std::uint32_t first = 0;
  std::uint32_t last = UINT32_MAX;

  static HashRange part(std::size_t part, std::size_t parts);
};

/// Into how many ranges to split work on this many entries; one if it is not worth a thread.
std::size_t hash_ranges_for(std::uint64_t entries);

/// Splits work on this many entries so, and does it. With no entries there is none.
void for_each_range(std::uint64_t entries, const std::function<void(Worker, HashRange)>& task);

/// The same, for tasks that each write the entries of their range in order. Returns them all.
Index write_by_range(std::uint64_t entries, BlobSpace& space,
                     const std::function<void(Worker, HashRange, RunWriter::Part&)>& task);

}  // namespace deltaic
