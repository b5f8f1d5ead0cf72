#include "index/id_sorter.hpp"

#include <bit>
#include <numeric>

#include "base/sizes.hpp"

namespace deltaic {
namespace {

using Pairs = std::span<const std::uint64_t>;

/// The pairs all agree in so many of their top bits.
void sort_pairs(std::span<const Pairs> parts, unsigned known_bits, std::vector<std::uint64_t>& sorted) {
  constexpr std::uint32_t kMostInserted = 24;
  std::size_t count = 0;
  for (const Pairs part : parts) count += part.size();
  const unsigned bits = std::clamp<unsigned>(std::bit_width(count), 1, 16);
  const auto group_of = [&](std::uint64_t pair) { return pair << known_bits >> (64 - bits); };

  std::vector<std::uint32_t> places((std::size_t{1} << bits) + 1);
  for (const Pairs part : parts) {
    for (const std::uint64_t pair : part) ++places[group_of(pair) + 1];
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  sorted.resize(count);
  for (const Pairs part : parts) {
    for (const std::uint64_t pair : part) sorted[places[group_of(pair)]++] = pair;
  }

  // A large group is mostly one key, whose ids came in order.
  std::uint32_t start = 0;
  for (const std::uint32_t end : places) {
    const std::span group(sorted.begin() + std::exchange(start, end), sorted.begin() + end);
    if (group.size() > kMostInserted && !std::ranges::is_sorted(group)) std::ranges::sort(group);
  }
  for (std::size_t i = 1; i < count; ++i) {
    for (std::size_t at = i; at > 0 && sorted[at] < sorted[at - 1]; --at)
      std::swap(sorted[at], sorted[at - 1]);
  }
}

}  // namespace

void IdSorter::Buffer::bundle() {
  Bundle& made = bundles.emplace_back();
  for (const Pair pair : loose) ++made.starts[(pair >> (64 - kPartitionBits)) + 1];
  std::partial_sum(made.starts.begin(), made.starts.end(), made.starts.begin());
  auto* const pairs = reinterpret_cast<Pair*>(arena.allocate(loose.size() * sizeof(Pair)));
  auto places = made.starts;
  for (const Pair pair : loose) pairs[places[pair >> (64 - kPartitionBits)]++] = pair;
  made.pairs = pairs;
  loose.clear();
}

void IdSorter::add(Worker worker, std::span<const std::uint32_t> hashes, const std::int64_t* ids) {
  Buffer& buffer = buffers_.get(worker);
  buffer.loose.resize(buffer.loose.size() + hashes.size());
  const std::span added = std::span(buffer.loose).last(hashes.size());
  for (std::size_t i = 0; i < added.size(); ++i)
    added[i] = Pair{hashes[i]} << 32 | static_cast<Pair>(ids[i] - first_id_);
  if (buffer.loose.size() >= sizes().bundled_ids) buffer.bundle();
}

RunPtr IdSorter::finish() {
  std::uint64_t count = 0;
  buffers_.for_each([&](Worker, const Buffer& buffer) {
    count += buffer.loose.size();
    for (const Bundle& bundle : buffer.bundles) count += bundle.starts.back();
  });
  if (count == 0) return nullptr;

  IdRunWriter out(space_, count, first_id_, end_id_ - 1);
  if (count < sizes().bundled_ids) {
    std::vector<Pairs> parts;
    buffers_.for_each([&](Worker, const Buffer& buffer) { parts.emplace_back(buffer.loose); });
    std::vector<Pair> sorted;
    sort_pairs(parts, 0, sorted);
    write(sorted, out);
  } else {
    std::vector<const Bundle*> bundles;
    buffers_.for_each([&](Worker, Buffer& buffer) {
      if (!buffer.loose.empty()) buffer.bundle();
      for (const Bundle& bundle : buffer.bundles) bundles.push_back(&bundle);
    });
    std::ranges::sort(bundles, {},
                      [](const Bundle* bundle) { return static_cast<std::uint32_t>(bundle->pairs[0]); });
    write_bundles(bundles, out);
  }
  return out.finish();
}

void IdSorter::write(std::span<const Pair> sorted, IdRunWriter& out) const {
  for (const Pair pair : sorted)
    out.add({static_cast<std::uint32_t>(pair >> 32), first_id_ + static_cast<std::uint32_t>(pair)});
}

/// In waves: one worker writes the partitions of the last, while the others sort those of the next.
void IdSorter::write_bundles(const std::vector<const Bundle*>& bundles, IdRunWriter& out) const {
  constexpr std::size_t kWave = 16;
  std::array<std::vector<Pair>, kWave> done;
  std::array<std::vector<Pair>, kWave> coming;
  for (std::size_t first = 0; first <= kPartitions; first += kWave, done.swap(coming)) {
    parallel_for(first < kPartitions ? kWave + 1 : 1, true, [&](Worker, std::size_t task) {
      if (task == 0) {
        for (const std::vector<Pair>& sorted : done) write(sorted, out);
        return;
      }
      const std::size_t partition = first + task - 1;
      std::vector<Pairs> parts;
      parts.reserve(bundles.size());
      for (const Bundle* bundle : bundles)
        parts.emplace_back(bundle->pairs + bundle->starts[partition],
                           bundle->pairs + bundle->starts[partition + 1]);
      sort_pairs(parts, kPartitionBits, coming[task - 1]);
    });
  }
}

}  // namespace deltaic
