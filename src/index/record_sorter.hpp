#pragma once

#include <span>
#include <vector>

#include "index/partition.hpp"
#include "index/run.hpp"

namespace deltaic {

/// Sorts and consolidates records, as many at a time as suit the cache. It is a radix sort on one *digit* of
/// 64 bits after another: first the hash and three bytes, then seven more bytes each time. A digit's last
/// byte counts the entry's bytes from there on, up to one more than the digit holds, so it tells where
/// entries end.
class RecordSorter {
 public:
  struct Slot {
    std::uint64_t digit;
    const char* record;
  };

  void add(const char* record, const Entry& entry) {
    slots_.push_back({std::uint64_t{entry.hash} << 32 | digit_at<kFirstBytes>(entry.bytes, 0), record});
  }

  /// Writes the records added so far, forgets them and finishes `out`.
  void write(RunWriter::Part& out);

 private:
  static constexpr std::size_t kFirstBytes = 3;
  static constexpr std::size_t kLaterBytes = 7;

  template <std::size_t kBytes>
  static std::uint64_t digit_at(std::string_view bytes, std::size_t offset) {
    const std::size_t left = bytes.size() - offset;
    const std::uint64_t word = __builtin_bswap64(load<std::uint64_t>(bytes.data() + offset));
    const std::uint64_t held = word & ~(UINT64_MAX >> (8 * std::min(left, kBytes)));
    return held >> (8 * (kLaterBytes - kBytes)) | std::min(left, kBytes + 1);
  }

  /// The slots' digits hold `width` bytes, which end at `depth`.
  void sort(std::span<Slot> slots, std::size_t width, std::size_t depth, RunWriter::Part& out);
  void sort_ties(std::span<Slot> slots, std::size_t depth, RunWriter::Part& out);

  std::vector<Slot> slots_;
  std::vector<Slot> spare_;
};

}  // namespace deltaic
