#include "engine/sharing/access.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <duckdb/common/types/blob.hpp>

namespace deltaic::engine {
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

}  // namespace

void check_serve_options(const ServeOptions& options) {
  if (options.token.empty()) {
    if (is_loopback_address(options.host).value_or(options.host == "localhost")) return;
    throw InputError("others could read the whole store at '" + options.host +
                     "', so that address needs a token; set DELTAIC_TOKEN");
  }
  if (options.token.size() < kShortestToken ||
      !std::ranges::all_of(options.token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("a token must have at least " + std::to_string(kShortestToken) +
                     " printable ASCII characters, and no spaces");
}

bool is_allowed_host(const ServeOptions& options, const std::string& host_header) {
  const std::string name = host_header.starts_with('[') ? host_header.substr(1, host_header.find(']') - 1)
                                                        : host_header.substr(0, host_header.find(':'));
  const auto is_named = [&](const std::string& allowed) {
    return !name.empty() && duckdb::StringUtil::CIEquals(allowed, name);
  };
  const std::optional<bool> is_loopback = is_loopback_address(name);
  return (is_loopback && (*is_loopback || !options.token.empty())) || is_named("localhost") ||
         is_named(options.host) || std::ranges::any_of(options.allowed_hosts, is_named);
}

bool is_authorized(const ServeOptions& options, const std::string& authorization_header) {
  if (options.token.empty()) return true;
  const std::string given = token_in(authorization_header);
  return given.size() == options.token.size() &&
         CRYPTO_memcmp(given.data(), options.token.data(), given.size()) == 0;
}

}  // namespace deltaic::engine
