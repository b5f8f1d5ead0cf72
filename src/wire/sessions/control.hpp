#pragma once

#include "database/connection.hpp"
#include "subscriptions/bell.hpp"
#include "wire/protocol/network.hpp"

namespace deltaic::wire {

/// How other threads stop a client's statement. Safe from any thread.
class Control {
 public:
  enum class Cause : std::uint8_t { kNone, kCancel, kTimeout, kHangUp, kShutdown };

  /// While it lives, the connection's work can be stopped. A zero timeout is none.
  class Running {
   public:
    Running(Control& control, database::Connection& connection, std::chrono::milliseconds timeout);
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running();

   private:
    Control& control_;
  };

  /// Between statements, only a shutdown has an effect.
  void stop(Cause cause);
  /// Call often. It also stops a statement again, as DuckDB forgets a stop that came before it began.
  void look(Deadline now);
  bool is_running() const;
  /// For a statement that replaces its connection with the one that `replace` returns.
  void without_connection(const std::function<database::Connection&()>& replace);

  /// Throws what the client is to be told, if it has been stopped.
  void check() const;
  /// Until the bell rings or it is stopped.
  void wait(const subscriptions::Bell& bell);

 private:
  mutable std::mutex mutex_;
  std::atomic<Cause> cause_ = Cause::kNone;
  database::Connection* connection_ = nullptr;
  const subscriptions::Bell* bell_ = nullptr;
  Deadline deadline_ = Deadline::max();
};

}  // namespace deltaic::wire
