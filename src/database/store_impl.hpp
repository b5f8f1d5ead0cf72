#pragma once

#include <unistd.h>

#include <mutex>

#include "database/connection.hpp"
#include "deltaic/store.hpp"

namespace deltaic {

struct Store::Impl {
  /// Runs one call of the public API on the connection, in turn with those of other threads.
  template <class Body>
  auto call(Body body) {
    const Turn turn(*this);
    try {
      return body(*connection);
    } catch (const duckdb::Exception&) {
      sql::rethrow_current();
    }
  }

  /// A forked child has none of the store's threads, and would write over what its parent commits.
  bool is_inherited() const { return getpid() != process; }

  void refuse_if_inherited() const;

  /// A connection for `follow`, which `interrupt`, `activity` and `close` reach while this lives.
  class Following {
   public:
    explicit Following(Impl& store);
    Following(const Following&) = delete;
    Following& operator=(const Following&) = delete;
    ~Following();

    std::unique_ptr<database::Connection> connection;
    std::thread::id thread = std::this_thread::get_id();

   private:
    Impl& store_;
  };

  pid_t process = getpid();
  /// Null once the store is closed. Changed only under both mutexes.
  std::unique_ptr<database::Connection> connection;
  /// Recursive, because a callback of one call may make another.
  std::recursive_mutex turns;
  std::mutex interrupting;
  int calls_running = 0;
  /// Under `interrupting`.
  std::vector<Following*> followers;
  std::condition_variable follower_ended;
  std::atomic<bool> is_closing = false;

 private:
  class Turn {
   public:
    explicit Turn(Impl& store);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { --store_.calls_running; }

   private:
    Impl& store_;
    std::unique_lock<std::recursive_mutex> lock_;
  };
};

}  // namespace deltaic
