#pragma once

#include <span>

#include "wire/catalog/pg_catalog.hpp"

namespace deltaic::wire {

struct Rewritten {
  std::string text;
  /// Whether `ClientCatalog::update` must come first.
  bool reads_definitions = false;
};

/// A statement that names PostgreSQL's catalogs or their functions, with ours in their place and in the
/// syntax that DuckDB has. Any other stays as it is.
Rewritten rewrite_for_catalog(std::span<const std::string_view> tokens, const CatalogNames& names);

/// DuckDB names a column after its whole expression, and drivers expect only a function's name.
std::string column_name(const std::string& given);

}  // namespace deltaic::wire
