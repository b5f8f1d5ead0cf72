#include "index/record_sorter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace deltaic {
namespace {

using SortSlot = RecordSorter::Slot;

constexpr std::size_t kInsertionSortSlots = 20;
constexpr unsigned kMaxRadixBits = 12;
constexpr std::size_t kPrefetchedSlots = 12;

void insertion_sort(std::span<SortSlot> slots) {
  for (std::size_t i = 1; i < slots.size(); ++i) {
    if (slots[i - 1].digit <= slots[i].digit) continue;
    const SortSlot moved = slots[i];
    std::size_t to = i;
    for (; to > 0 && slots[to - 1].digit > moved.digit; --to) slots[to] = slots[to - 1];
    slots[to] = moved;
  }
}

/// A radix sort from the most significant bit on which the digits differ. `spare` is as long as `slots`.
void sort_by_digit(std::span<SortSlot> slots, SortSlot* spare) {
  if (slots.size() <= kInsertionSortSlots) return insertion_sort(slots);
  std::uint64_t differing = 0;
  for (const SortSlot& slot : slots) differing |= slot.digit ^ slots[0].digit;
  if (differing == 0) return;
  const auto top = static_cast<unsigned>(std::bit_width(differing));
  const auto width = top - static_cast<unsigned>(std::countr_zero(differing));
  const unsigned bits = std::min({width, kMaxRadixBits, static_cast<unsigned>(std::bit_width(slots.size()))});
  const std::size_t buckets = std::size_t{1} << bits;
  const auto bucket_of = [&](const SortSlot& slot) { return slot.digit >> (top - bits) & (buckets - 1); };

  std::array<std::uint32_t, 1U << kMaxRadixBits> ends;
  std::fill_n(ends.begin(), buckets, 0);
  for (const SortSlot& slot : slots) ++ends[bucket_of(slot)];
  std::uint32_t largest = 0;
  for (std::uint32_t bucket = 0, start = 0; bucket < buckets; ++bucket) {
    largest = std::max(largest, ends[bucket]);
    start += std::exchange(ends[bucket], start);
  }
  for (const SortSlot& slot : slots) spare[ends[bucket_of(slot)]++] = slot;
  std::copy_n(spare, slots.size(), slots.begin());
  if (bits == width) return;
  // One pass of insertion finishes all the small buckets, with far fewer branches than a call for each.
  std::size_t unsorted = 0;
  for (std::size_t bucket = 0, start = 0; largest > kInsertionSortSlots && bucket < buckets;
       start = ends[bucket++]) {
    if (ends[bucket] - start <= kInsertionSortSlots) continue;
    insertion_sort(slots.subspan(unsorted, start - unsorted));
    sort_by_digit(slots.subspan(start, ends[bucket] - start), spare);
    unsorted = ends[bucket];
  }
  insertion_sort(slots.subspan(unsorted));
}

/// Sorts by whole entries. Their hashes are equal.
void write_by_comparing(std::span<SortSlot> slots, RunWriter::Part& out) {
  std::ranges::sort(slots, [](const SortSlot& a, const SortSlot& b) {
    return compare_bytes(read_record(a.record).bytes, read_record(b.record).bytes) < 0;
  });
  Entry sum = read_record(slots[0].record);
  for (const SortSlot& slot : slots.subspan(1)) {
    const Entry entry = read_record(slot.record);
    if (entry.bytes == sum.bytes) {
      sum.weight += entry.weight;
      continue;
    }
    if (sum.weight != 0) out.add(sum);
    sum = entry;
  }
  if (sum.weight != 0) out.add(sum);
}

}  // namespace

void RecordSorter::write(RunWriter::Part& out) {
  if (spare_.size() < slots_.size()) spare_.resize(slots_.size());
  sort(slots_, kFirstBytes, kFirstBytes, out);
  slots_.clear();
  out.finish();
}

void RecordSorter::sort(std::span<Slot> slots, std::size_t width, std::size_t depth, RunWriter::Part& out) {
  sort_by_digit(slots, spare_.data());
  for (std::size_t start = 0, end = 1; start < slots.size(); start = end++) {
    // Records are read in an order unlike the one they lie in.
    if (end + kPrefetchedSlots < slots.size()) __builtin_prefetch(slots[end + kPrefetchedSlots].record);
    const std::uint64_t digit = slots[start].digit;
    while (end < slots.size() && slots[end].digit == digit) ++end;
    if (end - start > 1 && (digit & 0xFF) > width) {
      sort_ties(slots.subspan(start, end - start), depth, out);
      continue;
    }
    Entry sum = read_record(slots[start].record);
    for (std::size_t equal = start + 1; equal < end; ++equal)
      sum.weight += read_record(slots[equal].record).weight;
    if (sum.weight != 0) out.add(sum);
  }
}

void RecordSorter::sort_ties(std::span<Slot> slots, std::size_t depth, RunWriter::Part& out) {
  // This bounds the recursion for very long entries.
  constexpr std::size_t kMaxDepth = 256;
  if (depth > kMaxDepth) return write_by_comparing(slots, out);
  for (Slot& slot : slots) slot.digit = digit_at<kLaterBytes>(read_record(slot.record).bytes, depth);
  sort(slots, kLaterBytes, depth + kLaterBytes, out);
}

}  // namespace deltaic
