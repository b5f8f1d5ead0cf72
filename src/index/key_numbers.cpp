#include "index/key_numbers.hpp"

#include <bit>
#include <utility>

namespace deltaic {

void KeyNumbers::reserve(std::size_t keys) {
  if (2 * keys <= buckets_.size()) return;
  const std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(std::bit_ceil(2 * keys)));
  for (const Bucket& bucket : old) {
    if (bucket.number == 0) continue;
    std::size_t at = bucket.hash;
    while (buckets_[at &= buckets_.size() - 1].number != 0) ++at;
    buckets_[at] = bucket;
  }
}

void KeyNumbers::clear() {
  std::ranges::fill(buckets_, Bucket{});
  keys_.clear();
  ends_.resize(1);
}

}  // namespace deltaic
