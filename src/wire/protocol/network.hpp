// Sockets and TLS, by Asio. Each client has a thread, which blocks.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace deltaic::wire {

using Deadline = std::chrono::steady_clock::time_point;

/// Thrown where a deadline passes. The socket is of no further use for what was under way.
struct TimedOut {};

/// Methods throw `Disconnected`.
class Socket {
 public:
  struct Impl;
  explicit Socket(std::unique_ptr<Impl> impl);
  Socket(Socket&&) noexcept;
  ~Socket();

  /// At least one byte.
  std::size_t read_some(std::span<char> bytes, Deadline deadline);
  /// Each piece that the client takes gives it this long again.
  void write(std::string_view bytes, std::chrono::steady_clock::duration patience);

  bool offers_tls() const;
  void start_tls(Deadline deadline);
  /// As RFC 5929 has it. Empty without TLS, or if the certificate's signature names no hash.
  std::string certificate_hash() const;

  /// These are safe from any thread.
  int descriptor() const;
  bool has_hung_up() const;
  /// Ends a read that waits, and with `writes_too` a write.
  void shut_down(bool writes_too) const;

 private:
  std::unique_ptr<Impl> impl_;
};

class Port {
 public:
  /// Port 0 takes any free one. Both files are PEM, or empty. Mistakes are `InputError`s.
  Port(const std::string& host, int port, const std::filesystem::path& certificate,
       const std::filesystem::path& key);
  ~Port();

  int number() const;
  /// Readable when a client waits.
  int descriptor() const;
  /// None if no client waits. The port must outlive the socket.
  std::optional<Socket> accept();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::wire
