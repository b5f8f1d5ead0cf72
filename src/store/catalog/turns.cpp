#include "store/catalog/turns.hpp"

#include <sstream>

#include "deltaic/error.hpp"

namespace deltaic::store {

using Clock = std::chrono::steady_clock;

void Client::check_interrupt() const {
  if (is_interrupted) throw Interrupted("interrupted");
}

void Turns::take(const Client& client) {
  Waiter waiter{client};
  queue_up(waiter);
}

void Turns::run(const Client& client, const std::function<void()>& job, const std::function<void()>& sync) {
  // About as long as a sync, so that one group works while another waits for the disk.
  constexpr std::chrono::microseconds kLongestService{900};
  // Whoever may be stopped at any moment must run its own.
  if (Waiter waiter{client, client.check_stop ? nullptr : &job}; !queue_up(waiter)) return;
  const auto end = Clock::now() + kLongestService;
  job();
  std::vector<Waiter*> served;
  std::unique_lock lock(mutex_);
  while (!waiters_.empty() && waiters_.front()->job != nullptr && Clock::now() < end) {
    Waiter& next = *waiters_.front();
    waiters_.pop_front();
    next.state = Waiter::State::kIsServed;
    holder_ = &next.client;
    lock.unlock();
    (*next.job)();
    lock.lock();
    holder_ = &client;
    served.push_back(&next);
  }
  pass_on();
  if (served.empty()) return;
  lock.unlock();
  sync();
  for (Waiter* waiter : served) {
    const std::lock_guard waking(mutex_);
    waiter->state = Waiter::State::kWasServed;
    waiter->woken.notify_one();
  }
}

bool Turns::queue_up(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  if (holder_ == nullptr) holder_ = &waiter.client;
  if (!is_held_by(waiter.client)) {
    waiters_.push_back(&waiter);
    try {
      wait(waiter, lock);
    } catch (...) {
      if (!lock) lock.lock();
      std::erase(waiters_, &waiter);
      if (is_held_by(waiter.client)) pass_on();
      throw;
    }
    if (waiter.state == Waiter::State::kWasServed) return false;
  }
  holding_thread_ = std::this_thread::get_id();
  return true;
}

void Turns::wait(Waiter& waiter, std::unique_lock<std::mutex>& lock) {
  using enum Waiter::State;
  constexpr std::chrono::milliseconds kBetweenLooks{10};
  const Client& client = waiter.client;
  const auto timeout = client.timeout.value_or(std::chrono::seconds(30));
  Clock::time_point blocked_since = Clock::now();
  const Client* blocker = holder_;
  const auto is_over = [&] { return waiter.state == kHasTurn || waiter.state == kWasServed; };
  while (!waiter.woken.wait_for(lock, kBetweenLooks, is_over)) {
    if (waiter.state == kIsServed) continue;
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
  waiters_.front()->state = Waiter::State::kHasTurn;
  waiters_.front()->woken.notify_one();
  waiters_.pop_front();
}

}  // namespace deltaic::store
