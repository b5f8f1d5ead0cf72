#pragma once

#include <memory>
#include <string>

#include <duckdb.hpp>

#include "base/blob.hpp"

namespace deltaic::store {

/// Shows blobs to DuckDB as files, so that every byte that its Parquet code reads is checked. Safe from any
/// thread.
class BlobFileSystem {
 public:
  /// Registers itself with the instance.
  explicit BlobFileSystem(duckdb::DatabaseInstance& duckdb);

  /// A path from which DuckDB can read the blob, for as long as something else keeps it.
  std::string path_to_read(const BlobPtr& blob);

 private:
  class Adapter;
  /// Owned by the instance.
  Adapter* adapter_;
};

}  // namespace deltaic::store
