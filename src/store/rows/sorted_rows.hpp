#pragma once

#include "index/cursor.hpp"
#include "index/sorter.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

/// A consolidated Z-set, to be read once on one thread.
class SortedRows {
 public:
  SortedRows(const Index& rows, const Types& types);

  /// The next rows, lent until the next call.
  std::optional<Batch> next();

 private:
  std::unique_ptr<Cursor> cursor_;
  std::unique_ptr<duckdb::DataChunk> rows_;
  std::vector<Weight> weights_;
};

/// Consolidates a Z-set of any size by value.
class RowSorter {
 public:
  RowSorter(BlobSpace& space, Types types) : types_(std::move(types)), sorter_(space) {}

  /// Workers may call at once. With `places`, rows are ordered by those and then by value, and equal rows
  /// must have the same place. Without, the order means nothing, and sorting is faster.
  void add(Worker worker, const Batch& batch, const std::uint32_t* places = nullptr);
  SortedRows finish() { return {sorter_.finish(), types_}; }

 private:
  Types types_;
  Sorter sorter_;
  PerWorker<RowEncoder> encoders_;
};

}  // namespace deltaic::store
