// From a client's first byte to the proof of who it is.
#pragma once

#include "deltaic/server.hpp"
#include "wire/catalog/settings.hpp"
#include "wire/protocol/link.hpp"
#include "wire/protocol/messages.hpp"
#include "wire/protocol/scram.hpp"

namespace deltaic::wire {

inline constexpr const char* kReadingUser = "reader";

/// Starts TLS if the server has it, and refuses a login without.
std::variant<Startup, CancelRequest> open_link(Link& link, Deadline deadline);

class Passwords {
 public:
  /// Without a read token, nobody can be the reading user.
  explicit Passwords(const ServeOptions& options);

  /// Returns if the client knows the user's, and otherwise throws a `FatalRefusal`.
  void check(Link& link, const std::string& user, Deadline deadline) const;

 private:
  ScramSecret owner_;
  ScramSecret reader_;
};

/// Takes the settings among the parameters, and in their `options`.
void apply_startup(const Startup& startup, Settings& settings);

}  // namespace deltaic::wire
