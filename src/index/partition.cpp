#include "index/partition.hpp"

#include <sys/mman.h>

#include <new>

namespace deltaic {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kBytesBeforeHugePages = std::size_t{6} << 20;
/// Not a power of two, so that the ends of partitions that fill alike fall into different sets of the cache.
constexpr std::size_t kPartitionPageBytes = (std::size_t{16} << 10) - 64;

}  // namespace

char* Arena::allocate(std::size_t size) {
  if (size > left_) {
    const bool huge = bytes_ >= kBytesBeforeHugePages && size <= kHugePageBytes / 8;
    const std::size_t slab_bytes = huge ? kHugePageBytes : size;
    std::unique_ptr<char, Free> slab(
        static_cast<char*>(huge ? std::aligned_alloc(kHugePageBytes, slab_bytes) : std::malloc(slab_bytes)));
    if (!slab) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (huge) ::madvise(slab.get(), slab_bytes, MADV_HUGEPAGE);
#endif
    next_ = slabs_.emplace_back(std::move(slab)).get();
    left_ = slab_bytes;
    bytes_ += slab_bytes;
  }
  left_ -= size;
  next_ += size;
  return next_ - size;
}

void Partition::open_page(std::size_t at_least, Arena& arena) {
  const std::size_t size = std::max(at_least, kPartitionPageBytes);
  char* start = arena.allocate(size);
  if (!pages_.empty()) pages_.back().end = end_;
  pages_.push_back({start, start});
  end_ = start;
  limit_ = start + size;
}

void Partition::list_pages(std::vector<Page>& pages) const {
  if (pages_.empty()) return;
  pages.insert(pages.end(), pages_.begin(), pages_.end());
  pages.back().end = end_;
}

}  // namespace deltaic
