#pragma once

#include <mutex>
#include "operators/finder.hpp"

namespace deltaic::operators {

/// Rows in memory, with a hash table on a key. It pays where probes outnumber the rows.
class HashedRows {
 public:
  /// `key` has places among the columns.
  HashedRows(const Types& types, std::vector<std::size_t> key, MemoryBudget& memory,
             std::uint64_t most_bytes);

  /// Null if they do not fit in memory, or in so many bytes.
  static std::shared_ptr<const HashedRows> of(const Types& types, const std::vector<std::size_t>& key,
                                              MemoryBudget& memory, std::uint64_t most_bytes,
                                              const std::function<void(HashedRows&)>& fill);

  /// For `fill`. Workers may call at once. Without weights, each row is there once before and after the step.
  void add(const duckdb::DataChunk& rows, const Weight* before = nullptr, const Weight* after = nullptr);
  /// The same for all rows of an index, whose layout has `columns`.
  void add(const Revision& rows, const Layout& layout, const plan::Columns& columns);

  std::uint64_t bytes() const { return bytes_; }

  static MakeFinder finders(std::shared_ptr<const HashedRows> rows);

 private:
  class Search;
  struct Link {
    std::uint32_t hash;
    /// Rows are numbered from 1 here, and zero is none.
    std::uint32_t next;
  };

  void link();
  bool link_by_value();
  std::size_t bucket_of(std::uint32_t hash) const { return hash >> shift_; }

  std::vector<std::size_t> key_;
  std::mutex mutex_;
  MemoryBudget::Claim claim_;
  std::uint64_t most_bytes_;
  std::uint64_t bytes_ = 0;
  duckdb::DataChunk rows_;
  std::vector<std::pair<Weight, Weight>> weights_;
  std::vector<Link> links_;
  std::vector<std::uint32_t> buckets_;
  int shift_ = 0;
  /// If present, the key is an integer, and each value from this one on has a bucket. The last is empty.
  std::optional<std::int64_t> least_;
};

}  // namespace deltaic::operators
