#pragma once

#include "base/parallel.hpp"
#include "index/id_run.hpp"
#include "index/partition.hpp"

namespace deltaic {

/// Turns pairs of a hash and an id, in any order, into a run of ids. It holds them all, in 8 bytes each.
class IdSorter {
 public:
  static constexpr std::int64_t kWidestRange = std::int64_t{1} << 32;

  /// The ids are in this half-open range, which is at most `kWidestRange` wide.
  IdSorter(BlobSpace& space, std::int64_t first_id, std::int64_t end_id)
      : space_(space), first_id_(first_id), end_id_(end_id) {}

  /// Workers may call at once.
  void add(Worker worker, std::span<const std::uint32_t> hashes, const std::int64_t* ids);

  /// Call once, when no worker is running. Null if there was no pair.
  RunPtr finish();

 private:
  static constexpr unsigned kPartitionBits = 8;
  static constexpr std::size_t kPartitions = std::size_t{1} << kPartitionBits;

  /// The hash, and below it the id less the first.
  using Pair = std::uint64_t;

  /// Pairs in the order of their partitions, which are the top bits of their hashes.
  struct Bundle {
    const Pair* pairs = nullptr;
    std::array<std::uint32_t, kPartitions + 1> starts{};
  };

  struct Buffer {
    void bundle();

    std::vector<Pair> loose;
    std::vector<Bundle> bundles;
    Arena arena;
  };

  void write(std::span<const Pair> sorted, IdRunWriter& out) const;
  void write_bundles(const std::vector<const Bundle*>& bundles, IdRunWriter& out) const;

  BlobSpace& space_;
  std::int64_t first_id_;
  std::int64_t end_id_;
  PerWorker<Buffer> buffers_;
};

}  // namespace deltaic
