// `pg_catalog` and `information_schema`, as PostgreSQL's clients expect them. DuckDB's own have other type
// numbers and lack much, and cannot be changed. So ours are in two further schemas of its system catalog,
// and a client's statement is rewritten to name those.
#pragma once

#include <set>

#include "wire/catalog/facts.hpp"
#include "wire/catalog/settings.hpp"

namespace deltaic::wire {

/// What the rewritten names start with.
inline constexpr std::string_view kCatalogPrefix = "system.deltaic_pg.";
inline constexpr std::string_view kInformationPrefix = "system.deltaic_information.";

/// In lower case. A function whose name a client may not call, or is a keyword, has an underscore at its end.
struct CatalogNames {
  std::set<std::string> views;
  std::set<std::string> functions;
  std::set<std::string> information;
};

/// Adds the views and functions to an instance, unless it has them.
CatalogNames install_catalog(duckdb::DatabaseInstance& duckdb);

/// What those read for one connection.
class ClientCatalog final : public duckdb::ClientContextState {
 public:
  /// It lasts as long as the connection, which must not outlast the settings.
  static ClientCatalog& add_to(database::Connection& connection, Settings& settings);
  explicit ClientCatalog(Settings& given) : settings(given) {}

  /// Call before a statement that reads the definitions.
  void update(database::Connection& connection);

  Settings& settings;
  std::optional<Facts> facts;

 private:
  std::uint64_t stamp_ = 0;
};

}  // namespace deltaic::wire
