#pragma once

#include "index/key_numbers.hpp"
#include "operators/accumulator.hpp"

namespace deltaic::operators {

/// Sums one worker's share of a change by group, in a hash table that stays small enough for the cache. It
/// hands the sorter an entry, key then sums, for each group that it met; a key may get several. If the rows
/// are `summed`, that column has such sums of others.
class PartialSums {
 public:
  PartialSums(const Layout& keys, const std::vector<Accumulator>& accumulators, Sums::Width width,
              Sorter& sorter, Worker worker, std::optional<std::size_t> summed = {});

  void add(const Batch& batch);
  void flush();

 private:
  void add_sums(const Batch& batch);

  const std::vector<Accumulator>& accumulators_;
  Sorter& sorter_;
  Worker worker_;
  std::optional<std::size_t> summed_;
  bool has_keys_;
  /// In the last batch, most rows had the key of the row before, as they do after a join.
  bool clustered_ = false;
  RowEncoder encoder_;
  KeyNumbers groups_;
  Sums sums_;
  std::vector<std::uint32_t> group_of_row_;
};

}  // namespace deltaic::operators
