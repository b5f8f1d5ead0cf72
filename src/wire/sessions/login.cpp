#include "wire/sessions/login.hpp"

namespace deltaic::wire {
namespace {

/// Nobody has proved anything yet.
constexpr std::size_t kLongestOpening = 10'000;
enum AuthenticationStep : std::uint8_t { kAuthenticated = 0, kSasl = 10, kSaslContinue, kSaslFinal };

void put_authentication(std::string& out, AuthenticationStep step, std::string_view data) {
  put_message(out, 'R', [&] {
    put<std::int32_t>(out, step);
    out += data;
  });
}

std::string_view exchange(Link& link, Deadline deadline) {
  link.flush(deadline - std::chrono::steady_clock::now());
  const Link::Message message = link.receive(kLongestOpening, deadline);
  if (message.type != 'p')
    throw FatalRefusal(state::kProtocolViolation, "expected an answer to the request for a password");
  return message.body;
}

/// A client that asks for more than protocol 3.0 is told what it cannot have.
void negotiate(std::string& out, const Startup& startup) {
  std::string unknown;
  for (const auto& [name, value] : startup.parameters) {
    if (name.starts_with("_pq_.")) put_text(unknown, name);
  }
  if (startup.minor_version == 0 && unknown.empty()) return;
  put_message(out, 'v', [&] {
    put<std::int32_t>(out, 3 << 16);
    put<std::uint32_t>(out, std::ranges::count(unknown, '\0'));
    out += unknown;
  });
}

}  // namespace

std::variant<Startup, CancelRequest> open_link(Link& link, Deadline deadline) {
  for (;;) {
    Opening opening = read_opening(link.receive(kLongestOpening, deadline, false).body);
    if (const auto* cancel = std::get_if<CancelRequest>(&opening)) return *cancel;
    if (auto* startup = std::get_if<Startup>(&opening)) {
      if (link.socket().offers_tls())
        throw FatalRefusal(state::kNotAuthorized,
                           "this server speaks only TLS; connect with sslmode=verify-full");
      negotiate(link.out(), *startup);
      return std::move(*startup);
    }
    // What came before the handshake must not pass for encrypted.
    if (link.has_unread())
      throw FatalRefusal(state::kProtocolViolation,
                         "data came before the answer to a request for encryption");
    const bool starts_tls = std::get<EncryptionRequest>(opening).is_tls && link.socket().offers_tls();
    link.out() += starts_tls ? 'S' : 'N';
    link.flush(deadline - std::chrono::steady_clock::now());
    if (starts_tls) link.socket().start_tls(deadline);
  }
}

Passwords::Passwords(const ServeOptions& options)
    : owner_(options.token), reader_(options.read_token.empty() ? random_bytes(32) : options.read_token) {}

void Passwords::check(Link& link, const std::string& user, Deadline deadline) const {
  Scram scram(user == kReadingUser ? reader_ : owner_, link.socket().certificate_hash());
  std::string mechanisms;
  for (const std::string_view mechanism : scram.mechanisms()) put_text(mechanisms, mechanism);
  put_authentication(link.out(), kSasl, mechanisms + '\0');
  ByteReader first(exchange(link, deadline));
  const std::string_view mechanism = first.text();
  put_authentication(link.out(), kSaslContinue, scram.challenge(mechanism, first.value().value_or("")));
  const std::string signature = scram.verify(exchange(link, deadline));
  if (signature.empty()) {
    throw FatalRefusal(state::kWrongPassword,
                       "password authentication failed for user \"" + user + "\"; the password is " +
                           (user == kReadingUser ? "the server's DELTAIC_READ_TOKEN" : "the server's token"));
  }
  put_authentication(link.out(), kSaslFinal, signature);
  put_authentication(link.out(), kAuthenticated, "");
}

void apply_startup(const Startup& startup, Settings& settings) {
  for (const auto& [name, value] : startup.parameters) {
    if (name == "replication")
      throw FatalRefusal(state::kNotSupported,
                         "there is no replication; use COPY (SUBSCRIBE name) TO STDOUT");
    if (name != "user" && name != "database" && name != "options" && !name.starts_with("_pq_."))
      settings.set(name, value);
    if (name != "options") continue;
    // Such as `-c a=1 --b=2`, where a backslash keeps a space.
    for (std::string word : duckdb::StringUtil::Split(duckdb::StringUtil::Replace(value, "\\ ", "\n"), ' ')) {
      word.erase(0, word.starts_with("-c") || word.starts_with("--") ? 2 : 0);
      std::ranges::replace(word, '\n', ' ');
      const std::size_t sign = word.find('=');
      if (!word.empty())
        settings.set(word.substr(0, sign), sign != std::string::npos ? word.substr(sign + 1) : "");
    }
  }
  settings.keep_as_defaults();
}

}  // namespace deltaic::wire
