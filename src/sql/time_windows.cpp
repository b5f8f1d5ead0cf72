#include "sql/time_windows.hpp"

#include <duckdb/catalog/default/default_table_functions.hpp>

namespace deltaic::sql {
namespace {

// The parameters have names that no column is likely to have, since a column would hide them.
const std::array<duckdb::DefaultTableMacro, 2> kMacros{{
    {DEFAULT_SCHEMA,
     "tumble",
     {"_table", "_time", "_size", nullptr},
     {{nullptr, nullptr}},
     "SELECT *, window_start + _size::INTERVAL AS window_end FROM ("
     "SELECT *, time_bucket(_size::INTERVAL, _time) AS window_start FROM query_table(_table))"},
    {DEFAULT_SCHEMA,
     "hop",
     {"_table", "_time", "_slide", "_size", nullptr},
     {{nullptr, nullptr}},
     "SELECT *, window_start + _size::INTERVAL AS window_end FROM ("
     "SELECT *, unnest(generate_series(time_bucket(_slide::INTERVAL, _time - _size::INTERVAL) + "
     "_slide::INTERVAL,"
     " _time + INTERVAL 0 SECOND, _slide::INTERVAL)) AS window_start FROM query_table(_table))"},
}};

}  // namespace

void register_time_windows(duckdb::ExtensionLoader& loader) {
  for (const auto& macro : kMacros)
    loader.RegisterFunction(*duckdb::DefaultTableFunctionGenerator::CreateTableMacroInfo(macro));
}

}  // namespace deltaic::sql
