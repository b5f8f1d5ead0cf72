#include "call_monitor.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

std::atomic<bool> ctrl_c_was_pressed{false};

}  // namespace

CallMonitor::CallMonitor(Store& store, bool takes_ctrl_c) : store_(store), takes_ctrl_c_(takes_ctrl_c) {
  ctrl_c_was_pressed = false;
  if (takes_ctrl_c) std::signal(SIGINT, [](int) { ctrl_c_was_pressed = true; });
  if (takes_ctrl_c || isatty(STDERR_FILENO) != 0) thread_ = std::thread([this] { watch(); });
}

CallMonitor::~CallMonitor() {
  print([this] { is_over_ = true; });
  ended_.notify_one();
  if (thread_.joinable()) thread_.join();
  if (takes_ctrl_c_) std::signal(SIGINT, SIG_DFL);
}

void CallMonitor::print(const std::function<void()>& write) {
  const std::scoped_lock lock(mutex_);
  show_status("");
  write();
  std::cout.flush();
  start_ = std::chrono::steady_clock::now();
}

void CallMonitor::watch() {
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, std::chrono::milliseconds(100), [this] { return is_over_; })) {
    if (ctrl_c_was_pressed) store_.interrupt();
    const auto seconds =
        std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start_).count();
    if (seconds == 0) continue;
    const Activity activity = store_.activity();
    const std::string work = activity.object.empty()
                                 ? "working"
                                 : printable(activity.object) + ": " +
                                       short_number(static_cast<double>(activity.rows_read)) + " rows read";
    show_status(work + ", " + std::to_string(seconds) + " s");
  }
}

}  // namespace deltaic::cli
