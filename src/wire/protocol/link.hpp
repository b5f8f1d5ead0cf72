#pragma once

#include "wire/protocol/network.hpp"

namespace deltaic::wire {

/// A socket as whole messages: a byte of type, a length that counts itself, and a body. For one thread.
class Link {
 public:
  explicit Link(Socket& socket) : socket_(socket) {}

  struct Message {
    char type = 0;
    /// Lent until the next call that reads.
    std::string_view body;
  };
  /// One that is longer is a `FatalRefusal`, before its body is read. The first ones have no type.
  Message receive(std::size_t longest, Deadline deadline, bool has_type = true);
  /// Waits for the next message to begin.
  char peek(Deadline deadline);
  bool has_unread() const { return next_ < end_; }

  /// What is appended to this goes at the next `flush`.
  std::string& out() { return out_; }
  bool is_full() const;
  /// A client that takes nothing of it for this long is `Disconnected`.
  void flush(std::chrono::steady_clock::duration patience);

  Socket& socket() const { return socket_; }

 private:
  std::string_view fill(std::size_t count, Deadline deadline);

  Socket& socket_;
  std::string in_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
  std::string out_;
};

}  // namespace deltaic::wire
