#pragma once

#include "store/catalog/storage.hpp"

namespace deltaic::streams {

/// Reads whichever store is in a folder now, beside its writer. For one thread at a time.
class OtherStore {
 public:
  OtherStore(std::filesystem::path folder, duckdb::DatabaseInstance& duckdb)
      : folder_(std::move(folder)), duckdb_(duckdb) {}

  /// Runs `body` on the newest commit. A folder without a store is a `StoreError`.
  void read(const std::function<void(store::Transaction&)>& body);

 private:
  std::filesystem::path folder_;
  duckdb::DatabaseInstance& duckdb_;
  store::Client client_{.is_read_only = true};
  std::unique_ptr<store::Storage> storage_;
};

}  // namespace deltaic::streams
