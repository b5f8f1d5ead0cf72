// The hash of a key, which indexes store. Values that SQL holds equal have the same one, and so have a value
// and itself in any wider type. So widening a column leaves its indexes as they are.
#pragma once

#include <span>
#include "zset/batch.hpp"

namespace deltaic::store {

/// The keys of one batch.
class KeyHashes {
 public:
  /// Of the first so many columns.
  void compute(const duckdb::DataChunk& keys, std::size_t parts);

  std::span<const std::uint32_t> hashes() const { return hashes_; }
  bool any_has_null() const { return !has_null_.empty(); }
  bool has_null(std::size_t row) const { return any_has_null() && has_null_[row]; }

 private:
  std::vector<std::uint64_t> sums_;
  std::vector<std::uint32_t> hashes_;
  std::vector<bool> has_null_;
};

/// Of every key that takes one value from each of these lists.
std::vector<std::uint32_t> hash_combinations(std::span<const std::vector<duckdb::Value>* const> parts);

}  // namespace deltaic::store
