#pragma once

#include <unistd.h>

#include <mutex>

#include "deltaic/store.hpp"
#include "database/connection.hpp"

namespace deltaic {

struct Store::Impl {
  /// Runs one call of the public API on the session, in turn with those of other threads.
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

  pid_t process = getpid();
  /// Holds the folder of a temporary store.
  std::unique_ptr<store::ScratchFolder> scratch;
  /// Null once the store is closed. Changed only under both mutexes.
  std::unique_ptr<database::Connection> connection;
  /// Recursive, because a callback of one call may make another.
  std::recursive_mutex turns;
  std::mutex interrupting;
  int calls_running = 0;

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
