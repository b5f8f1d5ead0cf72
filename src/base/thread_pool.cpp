#include "base/thread_pool.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace deltaic {
namespace {

constexpr std::chrono::seconds kIdleThreadLife{1};

class ThreadPool {
 public:
  struct Job {
    const std::function<void()>& help;
    std::size_t running = 0;
  };

  /// Never destroyed, as its threads may outlive `main`. A forked child has none of them, and starts afresh.
  static ThreadPool& instance() {
    static ThreadPool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  void offer(Job& job, std::size_t helpers) {
    const std::lock_guard lock(mutex_);
    offers_.insert(offers_.end(), helpers, &job);
    try {
      for (; idle_ < offers_.size(); ++idle_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job does with fewer helpers.
    }
    offered_.notify_all();
  }

  void withdraw(Job& job) {
    std::unique_lock lock(mutex_);
    std::erase(offers_, &job);
    finished_.wait(lock, [&] { return job.running == 0; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (offered_.wait_for(lock, kIdleThreadLife, [&] { return !offers_.empty(); })) {
      Job& job = *offers_.front();
      offers_.pop_front();
      --idle_;
      ++job.running;
      lock.unlock();
      job.help();
      lock.lock();
      ++idle_;
      if (--job.running == 0) finished_.notify_all();
    }
    --idle_;
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  /// A job is here once for each helper that it still wants.
  std::deque<Job*> offers_;
  std::size_t idle_ = 0;
};

}  // namespace

void run_with_helpers(std::size_t helpers, const std::function<void()>& help,
                      const std::function<void()>& work) {
  ThreadPool& pool = ThreadPool::instance();
  ThreadPool::Job job{help};
  pool.offer(job, helpers);
  work();
  pool.withdraw(job);
}

}  // namespace deltaic
