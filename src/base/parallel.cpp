#include "base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "base/thread_pool.hpp"

namespace deltaic {

unsigned worker_count() {
  static const unsigned count = [] {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
      return static_cast<unsigned>(CPU_COUNT(&allowed));
#endif
    return std::max(1U, std::thread::hardware_concurrency());
  }();
  return count;
}

void parallel_for(std::size_t tasks, bool spread, const std::function<void(Worker, std::size_t)>& task) {
  const std::size_t workers = spread ? std::min<std::size_t>(tasks, worker_count()) : 1;
  if (workers <= 1) {
    for (std::size_t i = 0; i < tasks; ++i) task(0, i);
    return;
  }
  std::atomic<std::size_t> next{0};
  std::once_flag failed;
  std::exception_ptr failure;
  const auto work = [&](Worker worker) {
    try {
      for (std::size_t i = next++; i < tasks; i = next++) task(worker, i);
    } catch (...) {
      next = tasks;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  std::atomic<Worker> next_worker{1};
  run_with_helpers(workers - 1, [&] { work(next_worker++); }, [&] { work(0); });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace deltaic
