// A run is a sorted list of distinct entries with non-zero weights, in one blob. All numbers are
// little-endian.
//
//   run        block..., 16 zero bytes, directory, u32 blocks
//   directory  for each block in order: u32 first hash; then for each: u64 offset; then for each: u32 size
//   block      u32 count; for each entry: u32 hash, u16 start; then for each entry: zigzag varint weight,
//   bytes
//
// A start counts from the end of the block's slots. Blocks close at 4 KiB and may lie in any order, which
// lets several threads write one run.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/varint.hpp"
#include "index/entry.hpp"

namespace deltaic {

/// A view of one block of a run.
class Block {
 public:
  static constexpr std::size_t kSlotBytes = 6;

  Block() = default;
  Block(const char* data, std::size_t size)
      : slots_(data + 4), count_(load<std::uint32_t>(data)), end_(data + size) {}

  std::uint32_t count() const { return count_; }
  std::uint32_t hash(std::size_t i) const { return load<std::uint32_t>(slots_ + i * kSlotBytes); }

  Entry entry(std::size_t i) const {
    const char* in = start(i);
    const std::int64_t weight = unzigzag(take_varint(in));
    return {hash(i), {in, i + 1 < count_ ? start(i + 1) : end_}, weight};
  }

 private:
  const char* start(std::size_t i) const {
    return slots_ + count_ * kSlotBytes + load<std::uint16_t>(slots_ + i * kSlotBytes + 4);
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

  Block block(std::size_t block) const {
    const auto offset = load<std::uint64_t>(data_ + blocks_ * 4 + block * 8);
    const auto size = load<std::uint32_t>(data_ + blocks_ * 12 + block * 4);
    return {blob_->read(offset, size), size};
  }

 private:
  const Blob* blob_;
  std::size_t blocks_;
  const char* data_;
};

/// Never empty. To store a run, write down its blob and its number of entries.
struct Run {
  BlobPtr blob;
  std::uint64_t entries = 0;
};

using RunPtr = std::shared_ptr<const Run>;

/// Writes a run in parts. Each part takes its entries in order, from one thread, and all of them come after
/// those of the part before.
class RunWriter {
 public:
  class Part {
   public:
    explicit Part(RunWriter& run) : run_(&run) {}
    void add(const Entry& entry);
    /// Call once, after the last entry.
    void finish();

   private:
    friend class RunWriter;
    struct Place {
      std::uint32_t first_hash;
      std::uint64_t offset;
      std::uint32_t size;
    };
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
