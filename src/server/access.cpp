#include "server/access.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

#include <duckdb/common/types/blob.hpp>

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

std::string new_token() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    throw Error("cannot make a token, since the system gives no random bytes; set DELTAIC_TOKEN");
  std::string token;
  for (const int byte : bytes) token += duckdb::StringUtil::Format("%02x", byte);
  return token;
}

}  // namespace

ServeOptions with_token(ServeOptions options) {
  if (options.token.empty()) options.token = new_token();
  if (options.token.size() < kShortestToken ||
      !std::ranges::all_of(options.token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("a token must have at least " + std::to_string(kShortestToken) +
                     " printable ASCII characters, and no spaces");
  return options;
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
  const auto is_loopback = [](const std::string& host) {
    return is_loopback_address(host).value_or(duckdb::StringUtil::CIEquals(host, "localhost"));
  };
  return is_loopback(options.host) && is_loopback(name_in(host_header));
}

bool is_authorized(const ServeOptions& options, const std::string& authorization_header,
                   const std::string& parameter) {
  const auto is_right = [&](const std::string& given) {
    return given.size() == options.token.size() &&
           CRYPTO_memcmp(given.data(), options.token.data(), given.size()) == 0;
  };
  return is_right(token_in(authorization_header)) || is_right(parameter);
}

}  // namespace deltaic::server
