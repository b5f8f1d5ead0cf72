/// What `deltaic serve` runs: a store's status page, metrics and changes over HTTP, and its SQL over
/// PostgreSQL's protocol.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/error.hpp"

namespace deltaic {

class Store;

struct ServeOptions {
  std::string host = "127.0.0.1";
  /// Zero takes any free one.
  int port = 8421;
  /// What requests must bring, and the password for SQL. If empty, the server makes one. Only `/health` and
  /// `/metrics` answer without it, and only if `host` is a loopback address.
  std::string token;
  /// Names that requests may be addressed to, beside `host`, `localhost` and plain IP addresses.
  std::vector<std::string> allowed_hosts;

  /// Without it, the server takes no SQL.
  std::optional<int> sql_port;
  /// Makes the server the store's writer. It follows the sources, refreshes and feeds sinks, and clients may
  /// write.
  bool write = false;
  /// The password of the user `reader`, who can never write. If empty, `$DELTAIC_READ_TOKEN`.
  std::string read_token;
  /// PEM files. With them, both ports speak only TLS. Off loopback, the SQL port needs them.
  std::filesystem::path tls_certificate;
  std::filesystem::path tls_key;
  /// Folders whose files SQL clients may read and write.
  std::vector<std::filesystem::path> allowed_paths;

  /// Of SQL clients.
  std::size_t most_connections = 200;
  std::chrono::duration<double> login_timeout{10};
  /// For a silent client whose transaction has written, and so holds up other writers.
  std::chrono::duration<double> idle_timeout{20};

  /// Hears of what fails while it writes, from any thread.
  std::function<void(const std::string&)> on_warning;
};

class DELTAIC_API Server {
 public:
  /// Takes the ports, and with `write` the writer's lock. Without, the store must exist.
  explicit Server(const std::filesystem::path& folder, ServeOptions options = {});
  /// The same on connections of its own to an open store.
  explicit Server(Store& store, ServeOptions options = {});
  /// `run` must have returned.
  ~Server();

  /// Such as `http://127.0.0.1:8421`.
  std::string address() const;
  /// Such as `postgresql://deltaic@127.0.0.1:5432/store`, or empty.
  std::string sql_address() const;
  /// The one that was given, or made.
  const std::string& token() const;
  /// Such as `http://127.0.0.1:8421/?token=...`, which a browser or a mirror can use as it is.
  std::string address_with_token() const;
  /// A line for each port, for a person. It has the token only if that was made.
  std::string greeting() const;
  /// Answers requests until `stop`. The program should ignore SIGPIPE.
  void run();
  /// Safe from any thread.
  void stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic
