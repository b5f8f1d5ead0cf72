#pragma once

#include "database/connection.hpp"

namespace deltaic::server {

/// The database that a server answers from. Safe from any thread.
class ServedStore {
 public:
  /// One that it does not write is opened again if another store takes its place, as a restore does.
  ServedStore(std::filesystem::path folder, std::shared_ptr<database::Database> open, bool writes)
      : folder_(std::move(folder)), writes_(writes), database_(std::move(open)) {}

  /// A `StoreError` if there is no store.
  std::shared_ptr<database::Database> database();
  /// Runs `body` on the newest commit, and on a connection of its own.
  void read(const std::function<void(database::Connection&, store::Transaction&)>& body);
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  bool writes_;
  std::mutex mutex_;
  std::shared_ptr<database::Database> database_;
};

}  // namespace deltaic::server
