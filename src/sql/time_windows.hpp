#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

namespace deltaic::sql {

/// Adds the table macros `tumble(t, time, size)` and `hop(t, time, slide, size)`.
void register_time_windows(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
