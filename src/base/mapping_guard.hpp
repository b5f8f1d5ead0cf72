#pragma once

#include <atomic>
#include <cstddef>

namespace deltaic {

/// Reading a part of a mapped file that has been cut off, or that the disk cannot read, raises `SIGBUS`.
/// While this lives, such a read of its range gives zeros instead, and sets `has_failed`. Any other `SIGBUS`
/// goes to the handler that the process had before.
class MappingGuard {
 public:
  MappingGuard(void* start, std::size_t size, std::atomic<bool>& has_failed);
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

  /// Puts our handler in front again, if a library has installed its own since. Call it before reading.
  static void take_signal();

  /// For the handler: puts zeros in place of all from the page of `address` on, if it is in the range.
  bool absorb(const char* address);

 private:
  char* start_;
  std::size_t size_;
  std::atomic<bool>& has_failed_;
};

}  // namespace deltaic
