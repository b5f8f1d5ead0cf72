#include "store/catalog/turns.hpp"

#include <sstream>

#include "deltaic/error.hpp"

namespace deltaic::store {

void Client::check_interrupt() const {
  if (is_interrupted) throw Interrupted("interrupted");
}

void Turns::take(const Client& client) {
  std::unique_lock lock(mutex_);
  if (holder_ == nullptr) holder_ = &client;
  if (!is_held_by(client)) {
    Waiter waiter{client};
    waiters_.push_back(&waiter);
    try {
      wait(waiter, lock);
    } catch (...) {
      if (!lock) lock.lock();
      std::erase(waiters_, &waiter);
      if (is_held_by(client)) pass_on();
      throw;
    }
  }
  holding_thread_ = std::this_thread::get_id();
}

void Turns::wait(Waiter& waiter, std::unique_lock<std::mutex>& lock) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBetweenLooks{10};
  const Client& client = waiter.client;
  const auto timeout = client.timeout.value_or(std::chrono::seconds(30));
  Clock::time_point blocked_since = Clock::now();
  const Client* blocker = holder_;
  while (!waiter.woken.wait_for(lock, kBetweenLooks, [&] { return is_held_by(client); })) {
    client.check_interrupt();
    // A call further up this thread's stack can no more end by itself than an open transaction can.
    const bool may_last = holder_.load()->is_in_transaction || holding_thread_ == std::this_thread::get_id();
    if (std::exchange(blocker, holder_.load()) != holder_ || !may_last) blocked_since = Clock::now();
    if (client.check_stop) {
      lock.unlock();
      client.check_stop();
      lock.lock();
    } else if (may_last && Clock::now() - blocked_since >= timeout) {
      std::ostringstream message;
      message << "timed out after " << timeout.count() << " s of waiting to write, as another connection has "
              << "an open transaction; commit or roll that back, or open the store with a longer timeout";
      throw ConflictError(message.str());
    }
  }
}

void Turns::give_up(const Client& client) {
  if (!is_held_by(client)) return;
  const std::lock_guard lock(mutex_);
  pass_on();
}

void Turns::pass_on() {
  holding_thread_ = {};
  holder_ = waiters_.empty() ? nullptr : &waiters_.front()->client;
  if (waiters_.empty()) return;
  waiters_.front()->woken.notify_one();
  waiters_.pop_front();
}

}  // namespace deltaic::store
