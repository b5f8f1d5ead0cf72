// The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), in which a client proves that it knows a password
// without sending it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace deltaic::wire {

std::string random_bytes(std::size_t count);

/// What is derived from a password, which takes a few milliseconds. It must be of ASCII.
struct ScramSecret {
  explicit ScramSecret(const std::string& password);

  std::string salt;
  std::string stored_key;
  std::string server_key;
};

/// One login. Any mistake is a `FatalRefusal`.
class Scram {
 public:
  /// With the hash of the server's certificate, a client can bind the login to its TLS connection.
  Scram(const ScramSecret& secret, std::string certificate_hash)
      : secret_(secret), certificate_hash_(std::move(certificate_hash)) {}

  std::vector<std::string_view> mechanisms() const;
  /// These take the client's two messages, and give the answers. The second is empty if the proof is wrong.
  std::string challenge(std::string_view mechanism, std::string_view first);
  std::string verify(std::string_view last) const;

 private:
  const ScramSecret& secret_;
  std::string certificate_hash_;
  /// What the client's last message must start with.
  std::string expected_;
  std::string exchanged_;
};

}  // namespace deltaic::wire
