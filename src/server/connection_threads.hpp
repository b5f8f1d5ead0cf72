#pragma once

#include <httplib.h>

#include <condition_variable>
#include <mutex>
#include <thread>

namespace deltaic::server {

/// Gives each connection a thread of its own, so that slow ones hold up no other. The library's pool has as
/// few as eight. Past `most` connections, a new one waits.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(std::size_t most) : most_(most) {}

  void enqueue(std::function<void()> serve) override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return running_ < most_; });
    std::thread([this, serve = std::move(serve)] {
      serve();
      const std::scoped_lock ending(mutex_);
      --running_;
      ended_.notify_all();
    }).detach();
    ++running_;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return running_ == 0; });
  }

 private:
  std::size_t most_;
  std::size_t running_ = 0;
  std::mutex mutex_;
  std::condition_variable ended_;
};

}  // namespace deltaic::server
