#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"

namespace httplib {
class Client;
}

namespace deltaic::connectors {

/// The server at the address of a webhook. No redirect is followed, so rows go nowhere else.
class Receiver {
 public:
  Receiver(const SinkSettings& settings, Surroundings& surroundings);
  ~Receiver();

  /// Returns once the server has taken it. It tries again, with longer and longer pauses, where that may
  /// help: while following without an end, and otherwise a few times.
  void post(const std::string& id, const std::string& body);

 private:
  struct Setback {
    std::string cause;
    std::chrono::milliseconds asked_pause{};
  };

  std::optional<Setback> attempt(const std::string& id, const std::string& body);
  std::string signature_of(const std::string& text) const;

  Surroundings& surroundings_;
  /// The rest of an address may be a secret, so messages show only this.
  std::string origin_;
  std::string path_;
  std::string secret_;
  std::unique_ptr<httplib::Client> client_;
};

}  // namespace deltaic::connectors
