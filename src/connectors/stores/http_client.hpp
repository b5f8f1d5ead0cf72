#pragma once

#include <map>
#include <memory>

#include "connectors/contract/surroundings.hpp"
#include "connectors/stores/frames.hpp"

namespace deltaic::connectors {

/// Asks one `deltaic serve`. It follows no redirect, so its token goes nowhere else.
class HttpClient {
 public:
  /// `address` may end in a path, such as that of a proxy.
  HttpClient(const std::string& address, const std::string& token);
  ~HttpClient();

  /// Gives the body as it comes. A refusal is an `InputError` with the server's reason.
  void get(const std::string& path, const std::map<std::string, std::string>& parameters,
           const ByteConsumer& consume);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::connectors
