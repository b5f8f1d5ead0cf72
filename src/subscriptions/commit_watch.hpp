#pragma once

#include <thread>

#include "database/database.hpp"
#include "subscriptions/bell.hpp"

namespace deltaic::subscriptions {

/// An object's changes between two versions, if they fit one batch.
struct SharedChanges {
  store::ObjectPtr after;
  store::Version version = 0;
  /// As `changes_by_version` gives them. Nobody may change them.
  duckdb::DataChunk rows;
  std::vector<Weight> weights;
};

/// What the listeners of one object have in common, so that a commit is read once for all of them.
struct Audience {
  std::mutex mutex;
  /// The last few, by the count of changed rows at their start.
  std::map<std::uint64_t, std::shared_ptr<const SharedChanges>> recent;
};

/// One thread for each database, which learns of any process's commits from the lock file, and rings the
/// bells of those whom they concern. It lasts as long as a listener does.
class CommitWatch {
 public:
  class Listener {
   public:
    /// Zero stands for every object. The store must exist, and the bell outlive this.
    Listener(std::shared_ptr<database::Database> database, store::ObjectId object, const Bell& bell);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    Audience& audience() const { return *audience_; }
    /// Whether the folder no longer holds the store.
    bool has_lost_store() const { return watch_->has_lost_store_; }

   private:
    std::shared_ptr<CommitWatch> watch_;
    store::ObjectId object_;
    const Bell& bell_;
    Audience* audience_ = nullptr;
  };

  explicit CommitWatch(std::shared_ptr<database::Database> database);
  CommitWatch(const CommitWatch&) = delete;
  CommitWatch& operator=(const CommitWatch&) = delete;
  ~CommitWatch();

 private:
  struct Watched {
    Audience audience;
    std::set<const Bell*> bells;
    /// When they last rang.
    std::weak_ptr<const void> state;
  };

  static std::shared_ptr<CommitWatch> of(std::shared_ptr<database::Database> database);
  void watch(const std::stop_token& stop);
  void ring_for_changes(bool was_quiet);

  std::shared_ptr<database::Database> database_;
  int notifications_;
  Bell stopping_;
  std::atomic<bool> has_lost_store_ = false;
  std::mutex mutex_;
  std::map<store::ObjectId, Watched> watched_;
  std::jthread thread_;
};

}  // namespace deltaic::subscriptions
