#include "streams/host/addresses.hpp"

#include "connectors/contract/settings.hpp"
#include "connectors/contract/uri.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::streams {

store::Connector connector_at(const store::Transaction& transaction, const std::string& uri) {
  // A server prints its address with its token, which must not show wherever the address does.
  constexpr std::string_view kTokenQuery = "?token=";
  const std::size_t query = connectors::is_http(uri) ? uri.find(kTokenQuery) : std::string::npos;
  store::Connector connector =
      transaction.storage().project().connector(connectors::absolute_uri(uri.substr(0, query)));
  if (query != std::string::npos)
    connector.settings["token"] = duckdb::StringUtil::URLDecode(uri.substr(query + kTokenQuery.size()));
  return connector;
}

store::Connector sink_connector_at(const store::Transaction& transaction, const std::string& uri) {
  const std::string checked = connectors::absolute_uri(uri);
  return transaction.storage().project().connector(connectors::is_http(uri) ? uri : checked);
}

void advise_on_secrets(Host& host, const store::Definition& definition) {
  for (const auto& [name, value] : definition.kind.connector()->settings) {
    const auto ends_name = [&setting = name](const char* end) { return setting.ends_with(end); };
    if (std::ranges::none_of(std::array{"token", "password", ".secret", ".key.pem", ".passphrase"},
                             ends_name) ||
        connectors::names_a_variable(value))
      continue;
    host.warn(definition.name.to_string() + ": " + name +
              " is stored as it is, and goes into backups; give it as 'env:NAME' to keep it out");
  }
}

}  // namespace deltaic::streams
