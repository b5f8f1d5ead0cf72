#pragma once

#include <memory>
#include <vector>

#include <duckdb.hpp>

#include "base/blob.hpp"
#include "zset/batch.hpp"

namespace deltaic::store {

/// Reads blobs with DuckDB's Parquet code, which it calls directly because a query costs too much.
/// Safe from any thread. A failure is a `StoreError`.
class Parquet {
 public:
  /// Among a file's columns, this stands for a row's number in the file, a BIGINT.
  static constexpr std::size_t kRowNumberColumn = SIZE_MAX;

  /// Leaves out the rows whose value in a wanted column fails a comparison with a constant.
  struct Filter {
    std::size_t wanted_column = 0;
    duckdb::ExpressionType comparison = duckdb::ExpressionType::COMPARE_EQUAL;
    duckdb::Value constant;
  };

  /// Reads one file in order, on one thread. It must not outlive the blob.
  class Reader {
   public:
    virtual ~Reader() = default;
    /// At least one row, or null at the end. They are lent until the next call.
    virtual duckdb::DataChunk* next() = 0;
  };

  explicit Parquet(duckdb::DatabaseInstance& duckdb);
  ~Parquet();

  Types types(const BlobPtr& blob);
  /// At least one column must be wanted, and none twice.
  std::unique_ptr<Reader> read(const BlobPtr& blob, const std::vector<std::size_t>& columns,
                               const std::vector<Filter>& filters);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::store
