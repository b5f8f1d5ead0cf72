#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include "store/catalog/object.hpp"

namespace deltaic::store {

/// Its result is lent until the next call.
using KeyFunction = std::function<duckdb::DataChunk&(duckdb::DataChunk&)>;

/// Whoever transactions are run for, one at a time: a connection, as the store sees it.
struct Client {
  bool is_read_only = false;
  /// How long it waits for another client's open transaction, and for another process's writer. Without one,
  /// that is half a minute for the first and no time for the second.
  std::optional<std::chrono::duration<double>> timeout;
  /// Set once it has written. The process stays the writer while such a flag exists; clients may share one.
  std::shared_ptr<std::atomic<bool>> has_written = std::make_shared<std::atomic<bool>>();
  /// A client with this waits for its turn without a limit, until this throws.
  std::function<void()> check_stop;
  /// For an index on expressions: makes what computes its keys from its columns, for one thread.
  std::function<KeyFunction(const Object&, const IndexKey&)> bind_key;
  /// What its transactions take for the present time, in place of the system's clock.
  std::function<Time()> clock;

  // Any thread may use these.
  std::atomic<bool> is_interrupted = false;
  /// Whether its transaction ends only when its user says so.
  std::atomic<bool> is_in_transaction = false;
  /// A shard has failed it in a way that a new transaction would not meet.
  std::atomic<bool> may_read_again = false;
  /// Counts the rows that its views and sources read, for a show of progress.
  std::atomic<std::uint64_t> rows_read = 0;

  /// Throws `Interrupted` if the user has asked to stop.
  void check_interrupt() const;
};

/// Lets one client of a process write at a time, in the order in which they asked. Safe from any thread.
/// Those in line sleep, as spinning takes a core from the writer.
class Turns {
 public:
  /// Waits out any statement, but an open transaction only for the client's timeout: a `ConflictError`.
  void take(const Client& client);
  /// Takes the turn, runs a short `job` that does not throw, and gives the turn up. Waking a thread takes a
  /// third as long as a small write, so whoever runs one job also runs those that wait behind it.
  /// It then calls `sync`, which must not throw either, so that they wake only once.
  void run(const Client& client, const std::function<void()>& job, const std::function<void()>& sync);
  /// Does nothing unless the client has the turn.
  void give_up(const Client& client);
  bool is_held_by(const Client& client) const { return holder_ == &client; }

 private:
  struct Waiter {
    enum class State : std::uint8_t { kWaits, kHasTurn, kIsServed, kWasServed };

    const Client& client;
    const std::function<void()>* job = nullptr;
    State state = State::kWaits;
    std::condition_variable woken;
  };

  /// False if another has run its job instead.
  bool queue_up(Waiter& waiter);
  void wait(Waiter& waiter, std::unique_lock<std::mutex>& lock);
  void pass_on();

  std::mutex mutex_;
  std::atomic<const Client*> holder_ = nullptr;
  std::thread::id holding_thread_;
  std::deque<Waiter*> waiters_;
};

}  // namespace deltaic::store
