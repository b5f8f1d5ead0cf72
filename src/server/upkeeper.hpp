#pragma once

#include "database/connection.hpp"
#include "subscriptions/bell.hpp"

namespace deltaic::server {

/// Follows a store for a server that writes. Unlike a job, it outlasts failures: what has failed rests for a
/// while, with all that reads it, and the rest goes on.
class Upkeeper {
 public:
  /// Takes the writer's lock, on a connection like `parent`.
  explicit Upkeeper(database::Connection& parent);

  database::Connection& connection() { return *connection_; }
  /// Until `stop`, which is safe from any thread.
  void run();
  void stop();

 private:
  bool has_new_violation() const;
  /// Returns whether that has made any rest which did not.
  bool rest_failing();

  std::unique_ptr<database::Connection> connection_;
  std::set<store::ObjectId> orphans_;
  std::set<store::ObjectId> resting_;
  std::atomic<bool> is_stopping_ = false;
  subscriptions::Bell bell_;
};

}  // namespace deltaic::server
