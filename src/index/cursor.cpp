#include "index/cursor.hpp"

#include <array>

namespace deltaic {
namespace {

/// A seek costs about as much as this many steps.
constexpr std::uint64_t kStepsInASeek = 3;
constexpr std::uint64_t kReadsReportedAtOnce = 256;
/// Fetching ahead pays for a run that is too large for the cache, when probes land this many bytes apart.
constexpr std::uint64_t kCachedBytes = std::uint64_t{256} << 10;
constexpr std::uint64_t kDistantBytes = 256;
/// Work on an index is split into ranges of at least this many entries.
constexpr std::uint64_t kEntriesInARange = kRowsWorthAThread / 2;

/// The first number in [low, high) for which `before` is false, or `high`.
template <class Before>
std::size_t bisect(std::size_t low, std::size_t high, Before before) {
  while (low < high) {
    const std::size_t middle = low + (high - low) / 2;
    if (before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The same over [0, count), in steps that double outwards from `guess`. A good guess touches one cache line.
template <class Before>
std::size_t gallop(std::size_t count, std::size_t guess, Before before) {
  std::size_t step = 1;
  if (before(guess)) {
    std::size_t low = guess + 1;
    for (; low + step <= count && before(low + step - 1); step *= 2) low += step;
    return bisect(low, std::min(count, low + step - 1), before);
  }
  std::size_t high = guess;
  for (; high >= step && !before(high - step); step *= 2) high -= step;
  return bisect(high >= step ? high - step + 1 : 0, high, before);
}

/// Where `hash` would fall among `count` hashes that are spread evenly over [first, last].
std::size_t interpolate(std::uint32_t hash, std::uint32_t first, std::uint32_t last, std::size_t count) {
  if (hash <= first) return 0;
  return std::min<std::size_t>(count - 1,
                               std::uint64_t{hash - first} * count / (std::uint64_t{last - first} + 1));
}

/// The first slot whose hash is at least `hash`, in a block that spans [first, last].
std::size_t first_slot_from(const Block& block, std::uint32_t hash, std::uint32_t first, std::uint32_t last) {
  // Two guesses nearly always come within a window this wide, which is then counted without a branch.
  constexpr std::int64_t kWindow = 8;
  const std::int64_t count = block.count();
  const double density = static_cast<double>(count) / (static_cast<double>(last - first) + 1);
  const auto guess_from = [&](std::int64_t slot, std::int64_t known) {
    return std::clamp(slot + static_cast<std::int64_t>(static_cast<double>(hash - known) * density),
                      std::int64_t{0}, count - 1);
  };
  std::int64_t guess = guess_from(0, first);
  guess = guess_from(guess, block.hash(guess));
  if (count >= kWindow) {
    const std::int64_t start = std::clamp(guess - kWindow / 2 + 1, std::int64_t{0}, count - kWindow);
    std::int64_t below = 0;
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kWindow; ++i) below += std::int64_t{block.hash(start + i) < hash};
    if ((below > 0 || start == 0) && (below < kWindow || start + kWindow == count)) return start + below;
    guess = start + std::min(below, kWindow - 1);
  }
  return gallop(count, guess, [&](std::size_t slot) { return block.hash(slot) < hash; });
}

}  // namespace

void RunCursor::open(std::size_t block) {
  if (block == block_number_) return;
  block_ = directory_.block(block);
  block_number_ = block;
}

bool RunCursor::next_block() {
  if (block_number_ + 1 == directory_.blocks()) {
    slot_ = block_.count();
    return false;
  }
  open(block_number_ + 1);
  block_.prefetch();
  slot_ = 0;
  return read();
}

bool RunCursor::previous() {
  if (slot_ == 0) {
    if (block_number_ == 0) return false;
    open(block_number_ - 1);
    slot_ = block_.count();
  }
  --slot_;
  return read();
}

bool RunCursor::seek(std::uint32_t hash, std::string_view bytes) {
  const std::size_t blocks = directory_.blocks();
  const auto starts_before = [&](std::size_t block) {
    const std::uint32_t first = directory_.first_hash(block);
    return first != hash ? first < hash : compare_bytes(directory_.block(block).entry(0).bytes, bytes) < 0;
  };
  // Probes come in order, so the block at hand is often the right one, or near it.
  std::size_t guess = interpolate(hash, 0, UINT32_MAX, blocks);
  if (block_number_ < blocks && std::max(guess, block_number_) - std::min(guess, block_number_) < 16) {
    guess = block_number_;
  }
  open(std::max<std::size_t>(gallop(blocks, guess, starts_before), 1) - 1);

  const std::uint32_t last =
      block_number_ + 1 < blocks ? directory_.first_hash(block_number_ + 1) : UINT32_MAX;
  slot_ = first_slot_from(block_, hash, directory_.first_hash(block_number_), last);
  if (slot_ == block_.count()) return next_block();
  read();
  if (entry_.hash != hash || compare_bytes(entry_.bytes, bytes) >= 0) return true;
  slot_ = gallop(block_.count(), slot_,
                 [&](std::size_t slot) { return compare(block_.entry(slot), {hash, bytes}) < 0; });
  return slot_ < block_.count() ? read() : next_block();
}

void RunCursor::prefetch(std::span<const std::uint32_t> hashes) const {
  // Each loop needs what the one before it fetches, and is short enough for its own misses to overlap.
  const std::size_t blocks = directory_.blocks();
  std::array<std::size_t, kHashesFetchedAtOnce> found;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    found[i] = interpolate(hashes[i], 0, UINT32_MAX, blocks);
    directory_.prefetch_first_hash(found[i]);
  }
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    const auto starts_before = [&](std::size_t block) { return directory_.first_hash(block) < hashes[i]; };
    found[i] = std::max<std::size_t>(gallop(blocks, found[i], starts_before), 1) - 1;
    directory_.prefetch_place(found[i]);
  }
  for (std::size_t i = 0; i < hashes.size(); ++i) directory_.prefetch_start(found[i]);
  const double entries = static_cast<double>(entries_) / static_cast<double>(blocks);
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    const double first = std::min(hashes[i], directory_.first_hash(found[i]));
    const double last = found[i] + 1 < blocks ? directory_.first_hash(found[i] + 1) : UINT32_MAX;
    directory_.prefetch_entry(found[i], (hashes[i] - first) / (last - first + 1), entries);
  }
}

bool RunCursor::seek_past(const std::function<bool(const Entry&)>& before) {
  const auto starts_before = [&](std::size_t block) { return before(directory_.block(block).entry(0)); };
  open(std::max<std::size_t>(bisect(0, directory_.blocks(), starts_before), 1) - 1);
  slot_ = bisect(0, block_.count(), [&](std::size_t slot) { return before(block_.entry(slot)); });
  return slot_ < block_.count() ? read() : next_block();
}

Cursor::Cursor(Index index) : index_(std::move(index)) {
  runs_.reserve(index_.runs.size());
  for (const RunPtr& run : index_.runs) runs_.emplace_back(*run);
}

void Cursor::expect(const Index& probes) {
  distant_.clear();
  fetched_below_ = UINT64_MAX;
  if (probes.runs.size() != 1) return;
  for (std::uint32_t run = 0; run < runs_.size(); ++run) {
    if (index_.runs[run]->blob->size() > std::max(kCachedBytes, kDistantBytes * probes.runs[0]->entries))
      distant_.push_back(run);
  }
  if (distant_.empty()) return;
  probes_ = probes.runs[0];
  upcoming_.emplace(*probes_);
  fetched_below_ = 0;
}

void Cursor::prefetch_from(std::uint32_t hash) {
  RunCursor& upcoming = upcoming_.value();
  bool more = upcoming.seek(hash, {});
  std::array<std::uint32_t, RunCursor::kHashesFetchedAtOnce> hashes;
  std::size_t count = 0;
  for (; more && count < hashes.size(); ++count) {
    hashes[count] = upcoming.entry().hash;
    while (more && upcoming.entry().hash == hashes[count]) more = upcoming.next();
  }
  for (const std::uint32_t run : distant_) runs_[run].prefetch(std::span(hashes).first(count));
  fetched_below_ = more ? upcoming.entry().hash : UINT64_MAX;
}

void Cursor::before_seek(std::uint32_t hash) {
  if (hash >= fetched_below_) prefetch_from(hash);
  if (runs_.size() > 1) count_reads(kStepsInASeek);
}

void Cursor::count_reads(std::uint64_t reads) {
  reads_ += reads;
  if (reads_ < kReadsReportedAtOnce) return;
  for (const RunPtr& run : index_.runs) run->reads.fetch_add(reads_, std::memory_order_relaxed);
  reads_ = 0;
}

template <class Position>
void Cursor::start(Position position) {
  active_.clear();
  for (std::uint32_t run = 0; run < runs_.size(); ++run) {
    if (position(runs_[run]) && within_key(runs_[run].entry())) active_.push_back(run);
  }
  for (std::size_t i = active_.size(); i-- > 1;) sink(i - 1);
  next();
}

void Cursor::seek(std::uint32_t hash) {
  bounded_ = backwards_ = false;
  start([&](RunCursor& run) { return run.seek(hash, {}); });
}

void Cursor::bound(std::uint32_t hash, std::string_view key, bool backwards) {
  before_seek(hash);
  bounded_ = true;
  backwards_ = backwards;
  hash_ = hash;
  key_ = key;
}

[[gnu::flatten]] void Cursor::seek_key(std::uint32_t hash, std::string_view key, std::string_view from) {
  bound(hash, key, false);
  start([&](RunCursor& run) { return run.seek(hash, from); });
}

void Cursor::seek_key_past(std::uint32_t hash, std::string_view key,
                           const std::function<bool(std::string_view)>& before) {
  bound(hash, key, false);
  const std::function<bool(const Entry&)> entry_before = [&](const Entry& entry) {
    return within_key(entry) ? before(entry.bytes) : compare(entry, {hash, key}) < 0;
  };
  start([&](RunCursor& run) { return run.seek_past(entry_before); });
}

void Cursor::seek_key_backwards(std::uint32_t hash, std::string_view key, std::string_view below) {
  bound(hash, key, true);
  start([&](RunCursor& run) {
    run.seek(hash, below);
    return run.previous();
  });
}

inline void Cursor::sink(std::size_t from) {
  const std::uint32_t moved = active_[from];
  const Entry& entry = runs_[moved].entry();
  const int ahead = backwards_ ? 1 : -1;
  for (; from + 1 < active_.size() && compare(runs_[active_[from + 1]].entry(), entry) == ahead; ++from)
    active_[from] = active_[from + 1];
  active_[from] = moved;
}

inline void Cursor::advance_first() {
  if (advance(runs_[active_[0]])) {
    sink(0);
  } else {
    active_.erase(active_.begin());
  }
}

void Cursor::merge_next() {
  for (valid_ = false; !valid_ && !active_.empty(); valid_ = entry_.weight != 0) {
    count_reads(1);
    const std::uint32_t source = active_[0];
    entry_ = runs_[source].entry();
    advance_first();
    while (!active_.empty() && active_[0] != source && compare(runs_[active_[0]].entry(), entry_) == 0) {
      entry_.weight += runs_[active_[0]].entry().weight;
      advance_first();
    }
  }
}

std::int64_t Cursor::weight_of(std::uint32_t hash, std::string_view bytes) {
  before_seek(hash);
  active_.clear();
  valid_ = false;
  std::int64_t weight = 0;
  for (RunCursor& run : runs_) {
    if (run.seek(hash, bytes) && run.entry().hash == hash && run.entry().bytes == bytes)
      weight += run.entry().weight;
  }
  return weight;
}

HashRange HashRange::part(std::size_t part, std::size_t parts) {
  const auto bound = [&](std::uint64_t i) { return (i << 32) / parts; };
  return {static_cast<std::uint32_t>(bound(part)), static_cast<std::uint32_t>(bound(part + 1) - 1)};
}

std::size_t hash_ranges_for(std::uint64_t entries) {
  const std::uint64_t workers = worker_count();
  if (entries < kRowsWorthAThread) return 1;
  // Where there are few, each worker should get as many.
  const std::uint64_t ranges = std::min(entries / kEntriesInARange, 16 * workers);
  return ranges < workers ? ranges : ranges - ranges % workers;
}

void for_each_range(std::uint64_t entries, const std::function<void(Worker, HashRange)>& task) {
  if (entries == 0) return;
  const std::size_t parts = hash_ranges_for(entries);
  parallel_for(parts, true,
               [&](Worker worker, std::size_t part) { task(worker, HashRange::part(part, parts)); });
}

Index write_by_range(std::uint64_t entries, BlobSpace& space,
                     const std::function<void(Worker, HashRange, RunWriter::Part&)>& task) {
  if (entries == 0) return {};
  const std::size_t parts = hash_ranges_for(entries);
  RunWriter writer(space, parts);
  parallel_for(parts, true, [&](Worker worker, std::size_t part) {
    task(worker, HashRange::part(part, parts), writer.part(part));
    writer.part(part).finish();
  });
  const RunPtr run = writer.finish();
  return run ? Index{{run}} : Index{};
}

}  // namespace deltaic
