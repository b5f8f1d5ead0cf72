#pragma once

#include "connectors/contract/settings.hpp"
#include "database/refresh.hpp"
#include "jobs/watch.hpp"

namespace deltaic::jobs {

/// While it lives, the connection's connectors behave as those of a stream job, and it waits for its turn
/// until it is told to stop.
class JobScope {
 public:
  using Mode = database::Connection::Job;

  /// `options` must outlive it.
  JobScope(database::Connection& connection, const FollowOptions& options, Mode mode);
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
  ~JobScope();

 private:
  database::Connection& connection_;
};

/// The stream loop: one refresh, or while following one after another, a round at a time.
class Follower {
 public:
  struct Mode {
    bool is_following = false;
    bool is_final = false;
    /// Once the pipes that it reads have ended, the input is complete.
    bool ends_with_its_pipes = false;
    bool feeds_sinks = true;
  };

  /// Takes the writer's lock. `options` must outlive it.
  Follower(database::Connection& connection, const FollowOptions& options, Mode mode);

  /// Waits a moment if there was nothing to do. False once it is over. The first failure ends it, but a
  /// test's violations only hold rounds back, and a round that has lost a shard is tried again.
  bool round();
  void run();

 private:
  /// Whether nothing more can come, or nobody is left to take it.
  struct Ending {
    bool sources = false;
    bool sinks = false;
    bool has_pipe = false;
    /// Known only once the sources have ended.
    bool waits_for_clock = false;
  };
  Ending look_around(bool ends_refresh);
  /// Whether the source had nothing new so recently that the next refresh leaves it alone.
  bool lets_rest(store::ObjectId source, const connectors::SourceSettings& settings);
  void pause() const;
  bool may_try_again(const StoreError& error);

  database::Connection& connection_;
  const FollowOptions& options_;
  Mode mode_;
  JobScope scope_;
  Watch watch_;
  bool is_paced_;
  std::optional<database::RefreshRun> run_;
  /// At the start of the last refresh.
  std::optional<std::uint64_t> others_commits_;
  bool is_over_ = false;
  bool is_held_back_ = false;
  int failed_rounds_ = 0;
  /// How long the last refresh took, if it found nothing.
  std::chrono::steady_clock::duration idle_work_{};
  /// For each source whose last look found nothing: when that was, and how long its refresh took.
  std::map<store::ObjectId,
           std::pair<std::chrono::steady_clock::time_point, std::chrono::steady_clock::duration>>
      quiet_;
  std::set<store::ObjectId> resting_;
  /// Of the refreshes that are over.
  StreamStatus totals_;
};

}  // namespace deltaic::jobs
