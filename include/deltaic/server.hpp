/// What `deltaic serve` runs: a store's status page, its metrics, and its changes for mirrors. It only reads,
/// and works beside a writer.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "deltaic/error.hpp"

namespace deltaic {

struct ServeOptions {
  std::string host = "127.0.0.1";
  /// Zero takes any free one.
  int port = 8421;
  /// What requests must bring. If empty, the server makes one. Only `/health` and `/metrics` answer without
  /// it, and only if `host` is a loopback address.
  std::string token;
  /// Names that requests may be addressed to, beside `host`, `localhost` and plain IP addresses.
  std::vector<std::string> allowed_hosts;
};

class DELTAIC_API Server {
 public:
  /// Takes the port. The store must exist.
  explicit Server(const std::filesystem::path& folder, ServeOptions options = {});
  ~Server();

  /// Such as `http://127.0.0.1:8421`.
  std::string address() const;
  /// The one that was given, or made.
  const std::string& token() const;
  /// Such as `http://127.0.0.1:8421/?token=...`, which a browser or a mirror can use as it is.
  std::string address_with_token() const;
  /// Answers requests until `stop`. The program should ignore SIGPIPE.
  void run();
  /// Safe from any thread.
  void stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic
