#include "server/access.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <duckdb/common/types/blob.hpp>

#include "wire/protocol/scram.hpp"

namespace deltaic::server {
namespace {

constexpr std::size_t kShortestToken = 16;

/// None if it is not an IP address.
std::optional<bool> is_loopback_address(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return std::nullopt;
}

std::string token_in(const std::string& authorization) {
  const std::size_t space = authorization.find(' ');
  const std::string scheme = duckdb::StringUtil::Lower(authorization.substr(0, space));
  std::string value = authorization.substr(space + 1);
  if (scheme != "basic") return scheme == "bearer" ? value : "";
  try {
    const std::string pair = duckdb::Blob::FromBase64(duckdb::string_t(value));
    return pair.substr(pair.find(':') + 1);
  } catch (const duckdb::Exception&) {
    return "";
  }
}

std::string name_in(const std::string& host_header) {
  return host_header.starts_with('[') ? host_header.substr(1, host_header.find(']') - 1)
                                      : host_header.substr(0, host_header.find(':'));
}

bool is_loopback(const std::string& host) {
  return is_loopback_address(host).value_or(duckdb::StringUtil::CIEquals(host, "localhost"));
}

std::string new_token() {
  std::string token;
  for (const unsigned char byte : wire::random_bytes(16))
    token += duckdb::StringUtil::Format("%02x", int{byte});
  return token;
}

void check_token(const std::string& token, const std::string& what) {
  if (token.size() < kShortestToken ||
      !std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError(what + " must have at least " + std::to_string(kShortestToken) +
                     " printable ASCII characters, and no spaces");
}

}  // namespace

ServeOptions checked(ServeOptions options) {
  constexpr std::chrono::hours kLongestTimeout{24 * 365};
  if (options.token.empty()) options.token = new_token();
  check_token(options.token, "a token");
  if (const char* given = std::getenv("DELTAIC_READ_TOKEN"); given != nullptr && options.read_token.empty())
    options.read_token = given;
  if (!options.read_token.empty()) check_token(options.read_token, "the read token");
  if (options.read_token == options.token)
    throw InputError("the read token must differ from the token, or a reader could write");
  if (options.tls_certificate.empty() != options.tls_key.empty())
    throw InputError("TLS needs both --tls-cert and --tls-key");
  if (options.sql_port && options.tls_key.empty() && !is_loopback(options.host))
    throw InputError("the SQL port needs TLS at " + options.host +
                     ", which is not loopback; give --tls-cert and --tls-key");
  for (const int port : {options.port, options.sql_port.value_or(0)}) {
    if (!std::in_range<std::uint16_t>(port)) throw InputError("there is no port " + std::to_string(port));
  }
  for (const std::filesystem::path& folder : options.allowed_paths) {
    if (std::error_code unknown; !is_directory(folder, unknown))
      throw InputError("--allow-path: " + folder.string() + " is not a folder");
  }
  for (const auto timeout : {options.login_timeout, options.idle_timeout}) {
    if (std::isnan(timeout.count()) || timeout.count() <= 0 || timeout > kLongestTimeout)
      throw InputError("a timeout must be more than zero seconds, and at most a year");
  }
  return options;
}

std::string token_query(const ServeOptions& options) {
  return "?token=" + duckdb::StringUtil::URLEncode(options.token);
}

bool is_allowed_host(const ServeOptions& options, const std::string& host_header) {
  const std::string name = name_in(host_header);
  const auto is_named = [&](const std::string& allowed) {
    return !name.empty() && duckdb::StringUtil::CIEquals(allowed, name);
  };
  return is_loopback_address(name).has_value() || is_named("localhost") || is_named(options.host) ||
         std::ranges::any_of(options.allowed_hosts, is_named);
}

bool is_on_loopback(const ServeOptions& options, const std::string& host_header) {
  return is_loopback(options.host) && is_loopback(name_in(host_header));
}

bool is_authorized(const ServeOptions& options, const std::string& authorization_header,
                   const std::string& parameter) {
  const auto is_right = [&](const std::string& given) {
    return std::ranges::any_of(std::array{&options.token, &options.read_token},
                               [&](const std::string* token) {
                                 return !token->empty() && given.size() == token->size() &&
                                        CRYPTO_memcmp(given.data(), token->data(), given.size()) == 0;
                               });
  };
  return is_right(token_in(authorization_header)) || is_right(parameter);
}

}  // namespace deltaic::server
