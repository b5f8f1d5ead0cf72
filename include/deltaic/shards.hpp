/// What a store with shards needs of a cluster. The Python package puts these on Ray.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "deltaic/error.hpp"

namespace deltaic {

/// One shard, in whichever process holds it. Its requests tell it which it is. For one thread at a time.
class DELTAIC_API Shard {
 public:
  struct Reply {
    /// For the head. It also tells of a failure.
    std::string answer;
    /// For each shard, what goes with its next request of this work. Most are empty.
    std::vector<std::string> parcels;
  };

  Shard();
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard();

  Reply handle(std::string_view common, std::string_view request,
               const std::vector<std::string_view>& parcels);
  /// Has the running `handle` answer with a failure soon. Safe from any thread.
  void interrupt();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The process of a shard has ended, or cannot be reached.
class DELTAIC_API ShardLost : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Starts the processes of one store's shards, and calls them. The head uses it from one thread at a time.
class DELTAIC_API Cluster {
 public:
  /// Stands for a parcel, wherever that is kept.
  using Parcel = std::shared_ptr<void>;
  struct Call {
    std::size_t shard = 0;
    std::string request;
    std::vector<Parcel> parcels;
  };
  struct Reply {
    std::string answer;
    /// Null in place of an empty one.
    std::vector<Parcel> parcels;
  };

  virtual ~Cluster() = default;

  /// Runs `Shard::handle` for each call, side by side, and starts a shard that is not running. Each shard
  /// takes its calls in the order in which they were made. It throws `ShardLost`, or what `while_waiting`
  /// does.
  virtual std::vector<Reply> call(const std::string& common, const std::vector<Call>& calls,
                                  const std::function<void()>& while_waiting) = 0;
};

/// Makes a cluster for the shards with these folders.
using MakeCluster =
    std::function<std::unique_ptr<Cluster>(const std::vector<std::filesystem::path>& folders)>;

/// For all stores of this process.
DELTAIC_API void use_cluster(MakeCluster make);

}  // namespace deltaic
