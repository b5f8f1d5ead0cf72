#pragma once

#include <duckdb.hpp>

namespace deltaic::sql {

/// The name under which DuckDB knows the store's catalog.
inline constexpr const char* kCatalogName = "store";

/// A DuckDB with our functions, whose default catalog shows each `Session` its own store transaction.
duckdb::shared_ptr<duckdb::DatabaseInstance> start_instance();

}  // namespace deltaic::sql
