#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

namespace deltaic::sql {

/// Adds `changes`, `deltaic_objects` and `deltaic_history`.
void register_table_functions(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
