#include "index/sorter.hpp"

#include <algorithm>
#include <utility>

#include "index/record_sorter.hpp"

namespace deltaic {
namespace {

/// A large buffer is split by the top bits of the hash, so that each partition sorts within the cache.
constexpr unsigned kPartitionBits = 8;
constexpr std::size_t kPartitions = std::size_t{1} << kPartitionBits;
constexpr std::size_t kUnpartitionedBytes = std::size_t{512} << 10;
constexpr std::size_t kBufferedBytes = std::size_t{320} << 20;
/// A buffer may hold this much whatever the budget says, and asks it again each time it has grown by a step.
constexpr std::size_t kAlwaysBufferedBytes = std::size_t{6} << 20;
constexpr std::size_t kClaimStepBytes = std::size_t{2} << 20;
/// A partition that would keep one worker busy while the others wait is cut into shares of about this size.
constexpr std::size_t kShareRecords = std::size_t{1} << 15;

using Pages = std::vector<Partition::Page>;

/// The records of one part of a run: whole pages, or single records in a list for each worker.
struct Share {
  Pages pages;
  std::vector<std::vector<const char*>> records;
};

/// Cuts records that hashes do not spread, such as those of one key, into ranges between sampled entries.
void cut_into_shares(const Pages& pages, std::size_t records, std::vector<Share>& shares) {
  const auto less = [](const Entry& a, const Entry& b) { return compare(a, b) < 0; };
  std::vector<Entry> sample;
  for (const Partition::Page& page : pages) sample.push_back(read_record(page.start));
  std::ranges::sort(sample, less);
  const std::size_t count = records / kShareRecords;
  std::vector<Entry> bounds;
  for (std::size_t i = 1; i < count; ++i) bounds.push_back(sample[i * sample.size() / count]);

  std::vector<std::vector<std::vector<const char*>>> lists(worker_count(),
                                                           std::vector<std::vector<const char*>>(count));
  parallel_for(pages.size(), true, [&](Worker worker, std::size_t page) {
    // Neighbours often belong together.
    std::size_t share = 0;
    pages[page].for_each([&](const char* record, const Entry& entry) {
      if ((share > 0 && less(entry, bounds[share - 1])) ||
          (share < bounds.size() && !less(entry, bounds[share])))
        share = static_cast<std::size_t>(std::ranges::upper_bound(bounds, entry, less) - bounds.begin());
      lists[worker][share].push_back(record);
    });
  });
  for (std::size_t share = 0; share < count; ++share) {
    Share& added = shares.emplace_back();
    for (auto& of_worker : lists) added.records.push_back(std::move(of_worker[share]));
  }
}

}  // namespace

/// One worker's entries: in one partition while they are few, and then in `kPartitions`.
class Sorter::Buffer {
 public:
  /// Whether it may take more entries.
  bool has_room(MemoryBudget& memory, std::size_t most_bytes) {
    if (bytes() < granted_) return true;
    granted_ = bytes() + kClaimStepBytes;
    if (!claim_) claim_ = std::make_unique<MemoryBudget::Claim>(memory);
    // Sorting a partition takes a growing list of slots, and a spare one.
    const std::size_t records = std::ranges::max_element(partitions_, {}, &Partition::records)->records();
    return bytes() < most_bytes && claim_->grow_to(granted_ + 3 * sizeof(RecordSorter::Slot) * records);
  }

  void add(std::span<const Entry> entries) {
    Partition* const partitions = partitions_.data();
    const unsigned shift = shift_;
    for (const Entry& entry : entries) partitions[std::uint64_t{entry.hash} >> shift].add(entry, arena_);
    if (arena_.bytes() > kUnpartitionedBytes && !is_partitioned()) partition();
  }

  void partition() {
    Pages pages;
    partitions_[0].list_pages(pages);
    partitions_.assign(kPartitions, {});
    shift_ = 32 - kPartitionBits;
    for (const Partition::Page& page : pages) {
      page.for_each(
          [&](const char*, const Entry& entry) { partitions_[entry.hash >> shift_].add(entry, arena_); });
    }
  }

  bool is_partitioned() const { return shift_ < 32; }
  std::size_t bytes() const { return arena_.bytes(); }
  const std::vector<Partition>& partitions() const { return partitions_; }

 private:
  Arena arena_;
  std::vector<Partition> partitions_{1};
  unsigned shift_ = 32;
  std::size_t granted_ = kAlwaysBufferedBytes;
  std::unique_ptr<MemoryBudget::Claim> claim_;
};

Sorter::Sorter(BlobSpace& space) : space_(space), worker_bytes_(kBufferedBytes / worker_count()) {}

Sorter::~Sorter() = default;

void Sorter::add(Worker worker, std::span<const Entry> entries) {
  Buffer& buffer = buffers_.get(worker);
  buffer.add(entries);
  if (buffer.has_room(space_.memory(), worker_bytes_)) return;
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
  std::size_t total = 0;
  for (const Buffer* buffer : buffers) {
    for (const Partition& partition : buffer->partitions()) total += partition.records();
  }
  std::vector<Share> shares;
  for (std::size_t number = 0; number < (partitioned ? kPartitions : 1); ++number) {
    Pages pages;
    std::size_t records = 0;
    for (const Buffer* buffer : buffers) {
      buffer->partitions()[number].list_pages(pages);
      records += buffer->partitions()[number].records();
    }
    if (spread && records >= 2 * kShareRecords && records > total / (std::size_t{4} * worker_count())) {
      cut_into_shares(pages, records, shares);
    } else if (records > 0) {
      shares.push_back({std::move(pages)});
    }
  }

  RunWriter writer(space_, shares.size());
  PerWorker<RecordSorter> sorters;
  parallel_for(shares.size(), spread, [&](Worker worker, std::size_t part) {
    RecordSorter& sorter = sorters.get(worker);
    const Share share = std::move(shares[part]);
    for (const Partition::Page& page : share.pages)
      page.for_each([&](const char* record, const Entry& entry) { sorter.add(record, entry); });
    for (const auto& records : share.records) {
      for (const char* record : records) sorter.add(record, read_record(record));
    }
    sorter.write(writer.part(part));
  });
  return writer.finish();
}

}  // namespace deltaic
