#include "index/cursor.hpp"

namespace deltaic {
namespace {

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
  guess = interpolate(hash, directory_.first_hash(block_number_), last, block_.count());
  slot_ = gallop(block_.count(), guess, [&](std::size_t slot) {
    const std::uint32_t found = block_.hash(slot);
    return found != hash ? found < hash : compare_bytes(block_.entry(slot).bytes, bytes) < 0;
  });
  return slot_ < block_.count() ? read() : next_block();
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

template <class Position>
void Cursor::start(Position position) {
  active_.clear();
  for (std::uint32_t run = 0; run < runs_.size(); ++run) {
    if (position(runs_[run]) && within_key(runs_[run].entry())) active_.push_back(run);
  }
  next();
}

void Cursor::seek(std::uint32_t hash) {
  bounded_ = backwards_ = false;
  start([&](RunCursor& run) { return run.seek(hash, {}); });
}

void Cursor::bound(std::uint32_t hash, std::string_view key, bool backwards) {
  bounded_ = true;
  backwards_ = backwards;
  hash_ = hash;
  key_ = key;
}

void Cursor::seek_key(std::uint32_t hash, std::string_view key, std::string_view from) {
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

void Cursor::next() {
  valid_ = false;
  while (!valid_ && !active_.empty()) {
    if (active_.size() == 1) {
      entry_ = runs_[active_[0]].entry();
      if (!advance(runs_[active_[0]])) active_.clear();
    } else {
      merge_next();
    }
    valid_ = entry_.weight != 0;
  }
}

void Cursor::merge_next() {
  const int ahead = backwards_ ? 1 : -1;
  tied_.assign(1, 0);
  entry_ = runs_[active_[0]].entry();
  for (std::uint32_t i = 1; i < active_.size(); ++i) {
    const Entry& candidate = runs_[active_[i]].entry();
    const int order = compare(candidate, entry_);
    if (order == ahead) {
      entry_ = candidate;
      tied_.assign(1, i);
    } else if (order == 0) {
      entry_.weight += candidate.weight;
      tied_.push_back(i);
    }
  }
  for (auto i = tied_.rbegin(); i != tied_.rend(); ++i) {
    if (advance(runs_[active_[*i]])) continue;
    active_[*i] = active_.back();
    active_.pop_back();
  }
}

std::int64_t Cursor::weight_of(std::uint32_t hash, std::string_view bytes) {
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
  return entries < kRowsWorthAThread ? 1 : std::size_t{16} * worker_count();
}

void for_each_range(std::uint64_t entries, const std::function<void(Worker, HashRange)>& task) {
  if (entries == 0) return;
  const std::size_t parts = hash_ranges_for(entries);
  parallel_for(parts, true,
               [&](Worker worker, std::size_t part) { task(worker, HashRange::part(part, parts)); });
}

}  // namespace deltaic
