#pragma once

#include <duckdb.hpp>

namespace deltaic::sql {

/// A new name in the temporary folder. DuckDB makes that folder when it first spills, and removes it when it
/// closes.
std::string spill_folder_name();

/// Has DuckDB make the folder for its owner alone.
void keep_private(duckdb::DatabaseInstance& duckdb, const std::string& spill_folder);

}  // namespace deltaic::sql
