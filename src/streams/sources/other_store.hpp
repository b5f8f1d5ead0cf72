#pragma once

#include "database/connection.hpp"

namespace deltaic::streams {

/// Reads whichever store is in a folder now, beside its writer. For one thread at a time.
class OtherStore {
 public:
  explicit OtherStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Runs `body` on the newest commit. A folder without a store is a `StoreError`.
  void read(const std::function<void(Host&, store::Transaction&)>& body);

 private:
  std::filesystem::path folder_;
  std::unique_ptr<Host> host_;
  /// Of the catalog that is open. No other file can get it meanwhile.
  std::uint64_t inode_ = 0;
};

}  // namespace deltaic::streams
