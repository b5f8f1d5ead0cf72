#pragma once

#include "deltaic/server.hpp"
#include "server/served_store.hpp"

namespace deltaic::server {

/// The status page, the metrics, and the changes for mirrors and subscribers. It only reads.
class HttpPort {
 public:
  /// Takes the port. The options must have a token, and both must outlive it.
  HttpPort(const ServeOptions& options, ServedStore& store);
  ~HttpPort();

  int number() const;
  /// Until `stop`, which is safe from any thread.
  void run();
  void stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::server
