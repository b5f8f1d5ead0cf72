#include "index/sorter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace deltaic {
namespace {

/// A large buffer is split by the top bits of the hash, so that each partition sorts within the cache.
constexpr unsigned kPartitionBits = 8;
constexpr std::size_t kPartitions = std::size_t{1} << kPartitionBits;
constexpr std::size_t kUnpartitionedBytes = std::size_t{512} << 10;
constexpr std::size_t kBufferedBytes = std::size_t{320} << 20;
constexpr std::size_t kPageBytes = std::size_t{16} << 10;
/// Sorting reads whole words, also at the end of the last entry.
constexpr std::size_t kSlackBytes = 8;
constexpr std::size_t kPrefetchedSlots = 12;

/// A buffered entry is: u32 hash, zigzag varint weight, varint size, bytes.
[[gnu::always_inline]] inline Entry take_record(const char*& in) {
  Entry entry{load<std::uint32_t>(in)};
  in += sizeof entry.hash;
  entry.weight = unzigzag(take_varint(in));
  const std::size_t size = take_varint(in);
  entry.bytes = {in, size};
  in += size;
  return entry;
}

[[gnu::always_inline]] inline Entry read_record(const char* in) { return take_record(in); }

/// Records in the order they came.
class Partition {
 public:
  /// Returns the bytes that it had to allocate.
  std::size_t add(const Entry& entry) {
    ++records_;
    const std::size_t bound = sizeof entry.hash + 2 * kMaxVarintBytes + entry.bytes.size() + kSlackBytes;
    std::size_t allocated = 0;
    if (static_cast<std::size_t>(limit_ - end_) < bound) {
      allocated = std::max(bound, kPageBytes);
      if (!pages_.empty()) pages_.back().end = end_;
      pages_.push_back({std::make_unique_for_overwrite<char[]>(allocated)});
      end_ = pages_.back().bytes.get();
      limit_ = end_ + allocated;
    }
    char* out = put_varint(put_varint(put(end_, entry.hash), zigzag(entry.weight)), entry.bytes.size());
    end_ = copy_bytes(out, entry.bytes);
    return allocated;
  }

  std::size_t records() const { return records_; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Page& page : pages_) {
      const char* end = &page == &pages_.back() ? end_ : page.end;
      for (const char* in = page.bytes.get(); in < end;) {
        const char* record = in;
        visit(record, take_record(in));
      }
    }
  }

 private:
  struct Page {
    std::unique_ptr<char[]> bytes;
    const char* end = nullptr;
  };
  char* end_ = nullptr;
  char* limit_ = nullptr;
  std::size_t records_ = 0;
  std::vector<Page> pages_;
};

/// A record, with the next 64 bits by which it sorts.
struct Slot {
  std::uint64_t digit;
  const char* record;
};

/// The eight bytes from `offset` as a big-endian number, with zeros past the end.
std::uint64_t word_at(std::string_view bytes, std::size_t offset) {
  if (offset >= bytes.size()) return 0;
  const std::uint64_t word = __builtin_bswap64(load<std::uint64_t>(bytes.data() + offset));
  const std::size_t left = bytes.size() - offset;
  return left >= 8 ? word : word & ~(UINT64_MAX >> (8 * left));
}

/// A radix sort from the most significant bit on which the digits differ. `spare` is as long as `slots`.
void sort_by_digit(std::span<Slot> slots, Slot* spare) {
  constexpr std::size_t kInsertionSortSlots = 16;
  constexpr unsigned kMaxRadixBits = 11;
  if (slots.size() <= kInsertionSortSlots) {
    for (std::size_t i = 1; i < slots.size(); ++i) {
      const Slot moved = slots[i];
      std::size_t to = i;
      for (; to > 0 && slots[to - 1].digit > moved.digit; --to) slots[to] = slots[to - 1];
      slots[to] = moved;
    }
    return;
  }
  std::uint64_t differing = 0;
  for (const Slot& slot : slots) differing |= slot.digit ^ slots[0].digit;
  if (differing == 0) return;
  const auto width = static_cast<unsigned>(std::bit_width(differing));
  const unsigned bits = std::min({width, kMaxRadixBits, static_cast<unsigned>(std::bit_width(slots.size()))});
  const std::size_t buckets = std::size_t{1} << bits;
  const auto bucket_of = [&](const Slot& slot) { return slot.digit >> (width - bits) & (buckets - 1); };

  std::array<std::uint32_t, (1U << kMaxRadixBits) + 1> ends;
  std::fill_n(ends.begin(), buckets + 1, 0);
  for (const Slot& slot : slots) ++ends[bucket_of(slot) + 1];
  for (std::size_t bucket = 1; bucket < buckets; ++bucket) ends[bucket] += ends[bucket - 1];
  for (const Slot& slot : slots) spare[ends[bucket_of(slot)]++] = slot;
  std::copy_n(spare, slots.size(), slots.begin());
  for (std::size_t bucket = 0, start = 0; bucket < buckets; start = ends[bucket++]) {
    if (ends[bucket] - start > 1) sort_by_digit(slots.subspan(start, ends[bucket] - start), spare);
  }
}

/// Sorts and consolidates one partition at a time.
class PartitionSorter {
 public:
  void add(const Partition& partition) {
    slots_.reserve(slots_.size() + partition.records());
    partition.for_each([&](const char* record, const Entry& entry) {
      slots_.push_back({std::uint64_t{entry.hash} << 32 | word_at(entry.bytes, 0) >> 32, record});
    });
  }

  void write(RunWriter::Part& out) {
    spare_.resize(slots_.size());
    if (!slots_.empty()) sort(slots_, sizeof(std::uint32_t), out);
    slots_.clear();
    out.finish();
  }

 private:
  /// The slots' digits cover their bytes up to `depth`.
  void sort(std::span<Slot> slots, std::size_t depth, RunWriter::Part& out) {
    sort_by_digit(slots, spare_.data());
    for (std::size_t start = 0, end = 1; start < slots.size(); start = end++) {
      // The records of one huge key do not fit the cache, and are read in an order unlike the one they lie
      // in.
      if (end + kPrefetchedSlots < slots.size()) __builtin_prefetch(slots[end + kPrefetchedSlots].record);
      while (end < slots.size() && slots[end].digit == slots[start].digit) ++end;
      if (end - start > 1) {
        sort_ties(slots.subspan(start, end - start), depth, out);
      } else if (const Entry entry = read_record(slots[start].record); entry.weight != 0) {
        out.add(entry);
      }
    }
  }

  void sort_ties(std::span<Slot> slots, std::size_t depth, RunWriter::Part& out) {
    // Comparing whole entries is cheaper for a few, and bounds the recursion for very long ones.
    constexpr std::size_t kFewSlots = 4;
    constexpr std::size_t kMaxDepth = 256;
    if (slots.size() > kFewSlots && depth < kMaxDepth) {
      bool longer = false;
      for (Slot& slot : slots) {
        const std::string_view bytes = read_record(slot.record).bytes;
        slot.digit = word_at(bytes, depth);
        longer |= bytes.size() > depth;
      }
      if (longer) {
        sort(slots, depth + sizeof(std::uint64_t), out);
        return;
      }
    }
    const auto less = [](const Slot& a, const Slot& b) {
      return compare_bytes(read_record(a.record).bytes, read_record(b.record).bytes) < 0;
    };
    if (!std::is_sorted(slots.begin(), slots.end(), less)) std::sort(slots.begin(), slots.end(), less);
    Entry sum = read_record(slots[0].record);
    for (const Slot& slot : slots.subspan(1)) {
      const Entry entry = read_record(slot.record);
      if (compare_bytes(entry.bytes, sum.bytes) == 0) {
        sum.weight += entry.weight;
        continue;
      }
      if (sum.weight != 0) out.add(sum);
      sum = entry;
    }
    if (sum.weight != 0) out.add(sum);
  }

  std::vector<Slot> slots_;
  std::vector<Slot> spare_;
};

}  // namespace

/// One worker's entries: in one partition while they are few, and then in `kPartitions`.
class Sorter::Buffer {
 public:
  void add(const Entry& entry) {
    bytes_ += partitions_[std::uint64_t{entry.hash} >> shift_].add(entry);
    if (bytes_ > kUnpartitionedBytes && !is_partitioned()) partition();
  }

  void partition() {
    const std::vector<Partition> whole = std::exchange(partitions_, std::vector<Partition>(kPartitions));
    shift_ = 32 - kPartitionBits;
    bytes_ = 0;
    whole[0].for_each([&](const char*, const Entry& entry) { add(entry); });
  }

  bool is_partitioned() const { return partitions_.size() > 1; }
  std::size_t bytes() const { return bytes_; }
  Partition take(std::size_t partition) { return std::move(partitions_[partition]); }

 private:
  std::vector<Partition> partitions_{1};
  unsigned shift_ = 32;
  std::size_t bytes_ = 0;
};

Sorter::Sorter(BlobSpace& space) : space_(space), worker_bytes_(kBufferedBytes / worker_count()) {}

Sorter::~Sorter() = default;

void Sorter::add(Worker worker, const Entry& entry) {
  Buffer& buffer = buffers_.get(worker);
  buffer.add(entry);
  if (buffer.bytes() < worker_bytes_) return;
  RunPtr run = write({&buffer}, false);
  buffer = Buffer();
  const std::lock_guard lock(mutex_);
  if (run) spilled_.runs.push_back(std::move(run));
}

Index Sorter::finish() {
  std::vector<Buffer*> buffers;
  buffers_.for_each([&](Worker, Buffer& buffer) { buffers.push_back(&buffer); });
  if (RunPtr run = buffers.empty() ? nullptr : write(buffers, true)) spilled_.runs.push_back(std::move(run));
  buffers_.clear();
  return std::exchange(spilled_, {});
}

RunPtr Sorter::write(const std::vector<Buffer*>& buffers, bool spread) {
  const bool partitioned = std::ranges::any_of(buffers, &Buffer::is_partitioned);
  for (Buffer* buffer : buffers) {
    if (partitioned && !buffer->is_partitioned()) buffer->partition();
  }
  const std::size_t parts = partitioned ? kPartitions : 1;
  RunWriter writer(space_, parts);
  PerWorker<PartitionSorter> sorters;
  parallel_for(parts, spread, [&](Worker worker, std::size_t part) {
    PartitionSorter& sorter = sorters.get(worker);
    std::vector<Partition> taken;
    taken.reserve(buffers.size());
    for (Buffer* buffer : buffers) sorter.add(taken.emplace_back(buffer->take(part)));
    sorter.write(writer.part(part));
  });
  return writer.finish();
}

}  // namespace deltaic
