#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "deltaic/deltaic.hpp"

namespace deltaic::cli {

/// While it lives, a terminal shows what a long call of the store is doing.
class CallMonitor {
 public:
  /// With `takes_ctrl_c`, Ctrl-C interrupts the call and not the process.
  explicit CallMonitor(Store& store, bool takes_ctrl_c = false);
  CallMonitor(const CallMonitor&) = delete;
  CallMonitor& operator=(const CallMonitor&) = delete;
  ~CallMonitor();

  /// Runs `write` with the terminal to itself, and starts the clock again.
  void print(const std::function<void()>& write);

 private:
  void watch();

  Store& store_;
  bool takes_ctrl_c_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool is_over_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::thread thread_;
};

}  // namespace deltaic::cli
