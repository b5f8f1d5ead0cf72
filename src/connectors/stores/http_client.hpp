#pragma once

#include <map>
#include <memory>

#include "connectors/contract/surroundings.hpp"
#include "connectors/stores/frames.hpp"

namespace deltaic::connectors {

/// A server has answered, but not with what was asked for.
class HttpRefusal : public InputError {
 public:
  HttpRefusal(const std::string& message, std::string start_of_body)
      : InputError(message), reason(std::move(start_of_body)) {}

  std::string reason;
};

/// Asks one server. It follows no redirect, so its token or password goes nowhere else.
class HttpClient {
 public:
  /// `address` may end in a path, such as that of a proxy.
  HttpClient(const std::string& address, const std::string& token);
  ~HttpClient();

  void log_in(const std::string& user, const std::string& password);

  /// These give the answer's body as it comes.
  void get(const std::string& path, const std::map<std::string, std::string>& parameters,
           const ByteConsumer& consume);
  void post(const std::string& path, const std::string& type, const std::string& body,
            const ByteConsumer& consume);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::connectors
