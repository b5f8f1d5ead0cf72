#include "base/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace deltaic {
namespace {

/// Whether each task ran once, and no two ran at once as the same worker.
bool runs_each_task_once(std::size_t tasks, const std::function<void()>& inner = [] {}) {
  std::vector<std::atomic<int>> calls(tasks);
  std::vector<std::atomic<bool>> is_busy(worker_count());
  std::atomic<bool> overlapped = false;
  parallel_for(tasks, true, [&](Worker worker, std::size_t task) {
    if (is_busy.at(worker).exchange(true)) overlapped = true;
    ++calls[task];
    inner();
    is_busy[worker] = false;
  });
  return !overlapped && std::ranges::all_of(calls, [](int count) { return count == 1; });
}

TEST(Threads, LoopsOfSeveralCallersAndWithinOtherLoopsShareThePool) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (std::size_t tasks = 0; tasks < 40; ++tasks)
        EXPECT_TRUE(runs_each_task_once(tasks, [] { EXPECT_TRUE(runs_each_task_once(5)); }));
    });
  }
}

TEST(Threads, AFailedTaskStopsItsLoopAndNoLaterOne) {
  const auto fail = [](Worker, std::size_t task) {
    if (task % 7 == 3) throw std::range_error("failed");
  };
  EXPECT_THROW(parallel_for(100, true, fail), std::range_error);
  EXPECT_TRUE(runs_each_task_once(100));
}

}  // namespace
}  // namespace deltaic
