#pragma once

#include <duckdb/function/table_function.hpp>
#include <duckdb/main/extension/extension_loader.hpp>

namespace deltaic::sql {

/// The rows of a function that lists a few things.
struct Listing final : duckdb::GlobalTableFunctionState {
  std::vector<std::vector<duckdb::Value>> rows;
  std::size_t next = 0;
};

/// The body of such a function.
void next_listed(duckdb::ClientContext& context, duckdb::TableFunctionInput& input,
                 duckdb::DataChunk& output);

/// Adds `changes`, `deltaic_objects` and `deltaic_history`.
void register_table_functions(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
