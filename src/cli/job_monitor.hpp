#pragma once

#include <chrono>

#include "deltaic/deltaic.hpp"

namespace deltaic::cli {

/// While it lives, SIGINT and SIGTERM ask a stream job to stop, and a second one ends the process. On a
/// terminal, a line on standard error shows how the job is doing.
class JobMonitor {
 public:
  /// With `prints_rows`, the job also stops when nobody reads standard output any more.
  explicit JobMonitor(bool prints_rows);
  JobMonitor(const JobMonitor&) = delete;
  JobMonitor& operator=(const JobMonitor&) = delete;
  ~JobMonitor();

  /// Valid while this lives.
  FollowOptions options();

 private:
  using Clock = std::chrono::steady_clock;
  void show(const StreamStatus& status);

  bool prints_rows_;
  Clock::time_point shown_at_ = Clock::now();
  std::uint64_t rows_then_ = 0;
};

}  // namespace deltaic::cli
