// A run is a sorted list of distinct entries with non-zero weights, in one blob. All numbers are
// little-endian.
//
//   run        block..., 16 zero bytes, directory, u32 blocks
//   directory  for each block in order: u32 first hash; then for each: u64 offset; then for each: u32 size
//   block      u32 count; for each entry: u32 hash, u16 tag; then each entry's bytes
//   tag        in the low 12 bits, where the entry starts, counted from the end of the tags; in the high 4,
//   its
//              weight in two's complement, or zero if that is a zigzag varint before the bytes
//
// Blocks close at 4 KiB and may lie in any order, which lets several threads write one run.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/varint.hpp"
#include "index/entry.hpp"

namespace deltaic {

inline constexpr std::ptrdiff_t kCacheLineBytes = 64;

/// For what no run holds. A file that is cut while it is mapped reads as zeros, checked pages too.
[[noreturn]] void fail_as_cut();

/// A view of one block of a run.
class Block {
 public:
  static constexpr std::size_t kSlotBytes = 6;
  static constexpr unsigned kStartBits = 12;

  Block() = default;
  Block(const char* data, std::size_t size)
      : slots_(data + 4), count_(load<std::uint32_t>(data)), end_(data + size) {
    if (count_ == 0 || size == 0) [[unlikely]]
      fail_as_cut();
  }

  std::uint32_t count() const { return count_; }
  std::uint32_t hash(std::size_t i) const { return load<std::uint32_t>(slots_ + i * kSlotBytes); }

  /// For a walk through all of it. The processor loses track of the two parts of a block in each of several
  /// runs.
  void prefetch() const {
    for (const char* line = slots_; line < end_; line += kCacheLineBytes) __builtin_prefetch(line);
  }

  Entry entry(std::size_t i) const {
    const char* in = start(i);
    std::int64_t weight = static_cast<std::int16_t>(tag(i)) >> kStartBits;
    if (weight == 0) [[unlikely]]
      weight = unzigzag(take_varint(in));
    const char* end = i + 1 < count_ ? start(i + 1) : end_;
    if (weight == 0 || end < in) [[unlikely]]
      fail_as_cut();
    return {hash(i), {in, end}, weight};
  }

 private:
  std::uint16_t tag(std::size_t i) const { return load<std::uint16_t>(slots_ + i * kSlotBytes + 4); }
  const char* start(std::size_t i) const {
    return slots_ + count_ * kSlotBytes + tag(i) % (1U << kStartBits);
  }

  const char* slots_ = nullptr;
  std::uint32_t count_ = 0;
  const char* end_ = nullptr;
};

/// A view of the list of a run's blocks.
class Directory {
 public:
  explicit Directory(const Blob& blob);

  std::size_t blocks() const { return blocks_; }
  std::uint32_t first_hash(std::size_t block) const { return load<std::uint32_t>(data_ + block * 4); }

  Block block(std::size_t block) const { return {blob_->read(offset(block), size(block)), size(block)}; }

  /// These ask the processor for what a search reads, in its order. The last is for the entry this far
  /// through a block of so many.
  void prefetch_first_hash(std::size_t block) const { fetch(data_ + block * 4); }
  void prefetch_place(std::size_t block) const {
    fetch(data_ + blocks_ * 4 + block * 8);
    fetch(data_ + blocks_ * 12 + block * 4);
  }
  void prefetch_start(std::size_t block) const { fetch(data_ - start_ + offset(block)); }
  void prefetch_entry(std::size_t block, double share, double entries) const;

 private:
  static void fetch(const char* address) {
    __builtin_prefetch(address);
    // GCC drops the calls of a function that does nothing but prefetch.
    asm volatile("");
  }
  std::uint64_t offset(std::size_t block) const {
    return load<std::uint64_t>(data_ + blocks_ * 4 + block * 8);
  }
  std::uint32_t size(std::size_t block) const {
    return load<std::uint32_t>(data_ + blocks_ * 12 + block * 4);
  }

  const Blob* blob_;
  std::size_t blocks_;
  /// Where `data_` is in the blob.
  std::ptrdiff_t start_;
  const char* data_;
};

/// Never empty. To store a run, write down its blob and its number of entries.
struct Run {
  Run(BlobPtr bytes, std::uint64_t count) : blob(std::move(bytes)), entries(count) {}

  BlobPtr blob;
  std::uint64_t entries;
  /// Roughly the work that this process's cursors have done on it beside other runs, in entries stepped over.
  mutable std::atomic<std::uint64_t> reads{0};
};

using RunPtr = std::shared_ptr<const Run>;

/// Writes a run in parts. Each part takes its entries in order, from one thread, and all of them come after
/// those of the part before.
class RunWriter {
 public:
  class alignas(64) Part {
   public:
    explicit Part(RunWriter& run) : run_(&run) {}
    void add(const Entry& entry) {
      if (used_ + kMaxVarintBytes + entry.bytes.size() > bytes_.size()) [[unlikely]]
        make_room(entry);
      const bool in_tag = entry.weight >= -8 && entry.weight < 8;
      const std::uint64_t weight = in_tag ? static_cast<std::uint64_t>(entry.weight) << Block::kStartBits : 0;
      // Locals, because a write through `char*` would make the compiler load members again.
      char* const bytes = bytes_.data();
      const std::size_t start = used_;
      const std::size_t count = count_++;
      put(put(&slots_[count * Block::kSlotBytes], entry.hash), static_cast<std::uint16_t>(weight | start));
      char* out = in_tag ? bytes + start : put_varint(bytes + start, zigzag(entry.weight));
      used_ = static_cast<std::size_t>(copy_bytes(out, entry.bytes) - bytes);
      if (used_ + (count + 1) * Block::kSlotBytes >= kBlockBytes) [[unlikely]]
        close_block();
    }
    /// Call once, after the last entry.
    void finish();

   private:
    friend class RunWriter;
    struct Place {
      std::uint32_t first_hash;
      std::uint64_t offset;
      std::uint32_t size;
    };
    static constexpr std::size_t kBlockBytes = std::size_t{1} << Block::kStartBits;

    void make_room(const Entry& entry);
    void close_block();
    void write_blocks();

    RunWriter* run_;
    std::vector<char> slots_;
    std::vector<char> bytes_;
    std::size_t count_ = 0;
    std::size_t used_ = 0;
    std::string closed_;
    std::vector<Place> places_;
    std::size_t written_places_ = 0;
    std::uint64_t entries_ = 0;
  };

  RunWriter(BlobSpace& space, std::size_t parts);
  Part& part(std::size_t i) { return parts_[i]; }
  /// Null if there was no entry.
  RunPtr finish();

 private:
  std::mutex mutex_;
  BlobWriter blob_;
  std::vector<Part> parts_;
};

}  // namespace deltaic
