#include "operators/partial_sums.hpp"

#include "base/hash.hpp"

namespace deltaic::operators {
namespace {

constexpr std::size_t kMaxGroups = std::size_t{1} << 17;
constexpr std::size_t kMaxKeyBytes = std::size_t{16} << 20;

}  // namespace

PartialSums::PartialSums(const Layout& keys, const std::vector<Accumulator>& accumulators, Sums::Width width,
                         Sorter& sorter, Worker worker)
    : accumulators_(accumulators),
      sorter_(sorter),
      worker_(worker),
      has_keys_(keys.key_parts() > 0),
      encoder_(keys.encoder()),
      sums_(width) {}

void PartialSums::reserve(std::size_t groups) {
  if (2 * groups <= buckets_.size()) return;
  const std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(std::bit_ceil(2 * groups)));
  for (const Bucket& bucket : old) {
    if (bucket.group == 0) continue;
    std::size_t at = bucket.hash;
    while (buckets_[at &= buckets_.size() - 1].group != 0) ++at;
    buckets_[at] = bucket;
  }
}

std::uint32_t PartialSums::find(std::string_view bytes) {
  const std::uint32_t hash = hash32(bytes);
  for (std::size_t at = hash;; ++at) {
    Bucket& bucket = buckets_[at &= buckets_.size() - 1];
    if (bucket.group == 0) {
      ends_.push_back(keys_.append(bytes).size());
      bucket = {hash, static_cast<std::uint32_t>(groups())};
      return bucket.group - 1;
    }
    if (bucket.hash == hash && compare_bytes(key(bucket.group - 1), bytes) == 0) return bucket.group - 1;
  }
}

void PartialSums::add(const Batch& batch) {
  const std::size_t count = batch.size();
  reserve(groups() + count);
  if (has_keys_) {
    encoder_.encode(batch.rows);
    group_of_row_.resize(count);
    for (std::size_t row = 0; row < count; ++row) {
      const std::string_view bytes = encoder_.key(row);
      const bool repeats = clustered_ && row > 0 && compare_bytes(bytes, encoder_.key(row - 1)) == 0;
      group_of_row_[row] = repeats ? group_of_row_[row - 1] : find(bytes);
    }
    std::size_t repeats = 0;
    for (std::size_t row = 1; row < count; ++row)
      repeats += std::size_t{group_of_row_[row] == group_of_row_[row - 1]};
    clustered_ = 8 * repeats > 7 * count;
  } else {
    group_of_row_.assign(count, find(""));
  }
  sums_.resize(groups());
  for (std::size_t row = 0; row < count; ++row) sums_.rows(group_of_row_[row]) += batch.weights[row];
  for (const Accumulator& accumulator : accumulators_) accumulator.add(batch, group_of_row_.data(), sums_);
  if (groups() + kBatchRows > kMaxGroups || keys_.size() > kMaxKeyBytes) flush();
}

void PartialSums::flush() {
  std::string entry;
  for (std::size_t group = 0; group < groups(); ++group) {
    entry = key(group);
    sums_.write(group, entry);
    sorter_.add(worker_, {hash32(key(group)), entry, 1});
  }
  std::ranges::fill(buckets_, Bucket{});
  keys_.clear();
  ends_.resize(1);
  sums_.resize(0);
}

}  // namespace deltaic::operators
