#include "job_monitor.hpp"

#include <poll.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <atomic>
#include <csignal>
#include <utility>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

constexpr std::chrono::milliseconds kBetweenStatusLines{500};

std::atomic<bool> stop_was_asked_for{false};

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool nobody_reads_output() {
  pollfd output{STDOUT_FILENO, 0, 0};
  return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP)) != 0;
}

}  // namespace

JobMonitor::JobMonitor(bool prints_rows) : prints_rows_(prints_rows) {
#ifdef __GLIBC__
  // Each round frees what the next one needs, and getting it back from the kernel would cost a tenth of the
  // time. jemalloc is quicker still, but what it keeps would break `memory_limit`.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  mallopt(M_TOP_PAD, 16 << 20);
#endif
  handle_stop_signals([](int) { stop_was_asked_for = true; });
}

JobMonitor::~JobMonitor() {
  handle_stop_signals(SIG_DFL);
  show_status("");
}

FollowOptions JobMonitor::options() {
  return {.should_stop = [this] { return stop_was_asked_for || (prints_rows_ && nobody_reads_output()); },
          .on_status = [this](const StreamStatus& status) { show(status); }};
}

void JobMonitor::show(const StreamStatus& status) {
  const std::chrono::duration<double> elapsed = Clock::now() - shown_at_;
  if (elapsed < kBetweenStatusLines) return;
  const auto count = [](std::uint64_t number) { return short_number(static_cast<double>(number)); };
  const double rate =
      static_cast<double>(status.rows_in - std::exchange(rows_then_, status.rows_in)) / elapsed.count();
  shown_at_ = Clock::now();
  show_status(
      count(status.rows_in) + " rows in, " + count(status.rows_out) + " out, " + short_number(rate) +
      "/s, lag " +
      (status.lag_messages > 0 ? count(status.lag_messages) + " messages" : count(status.lag_bytes) + "B") +
      (status.watermark.empty() ? "" : ", watermark " + status.watermark));
}

}  // namespace deltaic::cli
