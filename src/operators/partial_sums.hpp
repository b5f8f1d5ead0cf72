#pragma once

#include "operators/accumulator.hpp"

namespace deltaic::operators {

/// Sums one worker's share of a change by group, in a hash table that stays small enough for the cache. It
/// hands the sorter an entry, key then sums, for each group that it met; a key may get several.
class PartialSums {
 public:
  PartialSums(const Layout& keys, const std::vector<Accumulator>& accumulators, Sums::Width width,
              Sorter& sorter, Worker worker);

  void add(const Batch& batch);
  void flush();

 private:
  struct Bucket {
    std::uint32_t hash = 0;
    /// From one; zero is an empty bucket.
    std::uint32_t group = 0;
  };

  std::string_view key(std::size_t group) const {
    return {keys_.data() + ends_[group], keys_.data() + ends_[group + 1]};
  }
  std::size_t groups() const { return ends_.size() - 1; }
  void reserve(std::size_t groups);
  std::uint32_t find(std::string_view bytes);

  const std::vector<Accumulator>& accumulators_;
  Sorter& sorter_;
  Worker worker_;
  bool has_keys_;
  /// In the last batch, most rows had the key of the row before, as they do after a join.
  bool clustered_ = false;
  RowEncoder encoder_;
  std::vector<Bucket> buckets_;
  std::string keys_;
  std::vector<std::size_t> ends_{0};
  Sums sums_;
  std::vector<std::uint32_t> group_of_row_;
};

}  // namespace deltaic::operators
