#include "connectors/contract/uri.hpp"

#include <filesystem>
#include <regex>

#include <duckdb/common/file_system.hpp>
#include <duckdb/common/string_util.hpp>

#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::string_view kKafkaScheme = "kafka://";
constexpr std::string_view kFileScheme = "file://";

bool has_password(const std::string& uri) {
  const std::string rest = uri.substr(uri.find("://") + 3);
  const std::size_t user_end = rest.substr(0, rest.find('/')).find('@');
  const std::string query = rest.substr(std::min(rest.find('?'), rest.size()));
  return (user_end != std::string::npos && rest.find(':') < user_end) ||
         duckdb::StringUtil::URLDecode(query).find("password=") != std::string::npos;
}

}  // namespace

bool is_http(const std::string& uri) { return uri.starts_with("http://") || uri.starts_with("https://"); }

bool is_kafka(const std::string& uri) { return uri.starts_with(kKafkaScheme); }

bool is_postgres(const std::string& uri) {
  return uri.starts_with("postgres://") || uri.starts_with("postgresql://");
}

std::string scheme_of(const std::string& uri) {
  const std::size_t end = uri.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-._");
  return end != std::string::npos && uri.substr(end).starts_with("://") ? uri.substr(0, end) : "";
}

bool has_other_scheme(const std::string& uri) {
  return !scheme_of(uri).empty() && !uri.starts_with(kFileScheme) && !is_http(uri) && !is_kafka(uri) &&
         !is_postgres(uri);
}

std::string http_origin(const std::string& uri) {
  static const std::regex kForm(
      R"((https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?)([/?][!-~]*)?)");
  std::smatch parts;
  if (uri.size() > 1000 || !std::regex_match(uri, parts, kForm))
    throw InputError(uri + " is not of the form http://host:port");
  return parts[1];
}

const std::string& checked_token(const std::string& token) {
  if (!std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("a token must be of printable ASCII, without spaces");
  return token;
}

KafkaAddress kafka_address(const std::string& uri) {
  const std::string rest = uri.substr(kKafkaScheme.size());
  if (rest.find('@') != std::string::npos)
    throw InputError("a Kafka address takes no user name or password; use the kafka.sasl.* settings");
  const std::size_t slash = rest.find('/');
  const auto is_legal = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
  };
  if (slash == 0 || slash == std::string::npos || slash + 1 == rest.size() ||
      !std::ranges::all_of(rest.substr(slash + 1), is_legal)) {
    throw InputError(uri + " is not of the form kafka://broker[:port]/topic");
  }
  return {rest.substr(0, slash), rest.substr(slash + 1)};
}

std::string absolute_uri(const std::string& uri) {
  if (uri == kStandardStream) return uri;
  if (is_kafka(uri)) return kafka_address(uri).to_string();
  if (is_postgres(uri) && has_password(uri))
    throw InputError("a PostgreSQL address takes no password; set password = 'env:NAME', or use ~/.pgpass");
  if (is_postgres(uri)) return uri;
  if (is_http(uri) && uri.find('@') != std::string::npos)
    throw InputError("an address takes no user name or password; use the option token");
  if (is_http(uri)) return uri.substr(0, uri.find_last_not_of('/') + 1);
  if (has_other_scheme(uri) && uri.find('\0') == std::string::npos) {
    if (has_password(uri))
      throw InputError(
          "an address takes no password; use the usual place for credentials, or an option with 'env:NAME'");
    return uri.substr(0, std::max(uri.find_last_not_of('/') + 1, uri.find("://") + 3));
  }
  const std::string path = uri.starts_with(kFileScheme) ? uri.substr(kFileScheme.size()) : uri;
  if (path.empty() || path.find("://") != std::string::npos || path.find('\0') != std::string::npos) {
    throw InputError(
        "cannot use '" + uri +
        "': give a path, a glob, a folder, -, kafka://broker/topic, or postgres://user@host/database");
  }
  const std::filesystem::path normal = std::filesystem::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::string shown_path(const std::string& path) {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error) / "";
  return !error && path.starts_with(here) ? path.substr(here.size()) : path;
}

std::string stream_name(const std::string& uri) {
  if (uri == kStandardStream) return "stdin";
  if (is_kafka(uri)) return kafka_address(uri).topic;
  std::filesystem::path path = absolute_uri(uri);
  while (!exists(path) && duckdb::FileSystem::HasGlob(path.filename())) path = path.parent_path();
  const std::string name = path.filename();
  return name.empty() ? "root" : name.substr(0, name.find('.', 1));
}

}  // namespace deltaic::connectors
