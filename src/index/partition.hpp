// Where a sorter keeps its entries until it sorts them. A *record* is: u32 hash, zigzag varint weight, varint
// size, bytes.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "base/varint.hpp"
#include "index/entry.hpp"

namespace deltaic {

[[gnu::always_inline]] inline Entry read_record(const char* in) {
  const auto hash = load<std::uint32_t>(in);
  in += sizeof hash;
  const std::int64_t weight = unzigzag(take_varint(in));
  const std::size_t size = take_varint(in);
  return {hash, {in, size}, weight};
}

/// Hands out memory that is freed all at once. Past a few megabytes it asks for huge pages, which saves most
/// page faults.
class Arena {
 public:
  char* allocate(std::size_t size);
  std::size_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(char* slab) const { std::free(slab); }
  };
  std::vector<std::unique_ptr<char, Free>> slabs_;
  char* next_ = nullptr;
  std::size_t left_ = 0;
  std::size_t bytes_ = 0;
};

/// Records in the order they came. A whole word can be read at any of their bytes.
class Partition {
 public:
  struct Page {
    const char* start;
    const char* end;

    /// Calls `visit(record, entry)`.
    template <class Visit>
    void for_each(Visit visit) const {
      for (const char* record = start; record < end;) {
        const Entry entry = read_record(record);
        visit(record, entry);
        record = entry.bytes.data() + entry.bytes.size();
      }
    }
  };

  [[gnu::always_inline]] void add(const Entry& entry, Arena& arena) {
    constexpr std::size_t kPrefetchedBytes = 64;
    constexpr std::size_t kOverhead = sizeof entry.hash + 2 * kMaxVarintBytes + sizeof(std::uint64_t);
    if (static_cast<std::size_t>(limit_ - end_) < kOverhead + entry.bytes.size()) [[unlikely]] {
      open_page(kOverhead + entry.bytes.size(), arena);
    }
    ++records_;
    // The processor does not follow hundreds of partitions by itself.
    __builtin_prefetch(end_ + kPrefetchedBytes, 1, 2);
    // A copy, because a write through `char*` would make the compiler load the fields again.
    const auto [hash, bytes, weight] = entry;
    end_ = copy_bytes(put_varint(put_varint(put(end_, hash), zigzag(weight)), bytes.size()), bytes);
  }

  std::size_t records() const { return records_; }
  /// Appends its pages, none of them empty.
  void list_pages(std::vector<Page>& pages) const;

 private:
  void open_page(std::size_t at_least, Arena& arena);

  char* end_ = nullptr;
  char* limit_ = nullptr;
  std::size_t records_ = 0;
  /// The last ends at `end_`.
  std::vector<Page> pages_;
};

}  // namespace deltaic
