#pragma once

#include <chrono>
#include <optional>

namespace deltaic::subscriptions {

/// Wakes a thread that may also be waiting for a socket, or in an event loop. Safe from any thread.
class Bell {
 public:
  Bell();
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell();

  void ring() const;
  /// Call before looking for what it may have rung for.
  void clear() const;
  /// Readable from a ring until `clear`.
  int descriptor() const { return descriptor_; }
  /// Until it has rung, `other` is readable, or the time is up. Returns whether either happened.
  bool wait(std::optional<std::chrono::duration<double>> timeout, int other = -1) const;

 private:
  int descriptor_;
};

}  // namespace deltaic::subscriptions
