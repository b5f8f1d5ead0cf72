#pragma once

#include <duckdb.hpp>
#include "store/catalog/object.hpp"

namespace deltaic::database {

/// Whether users made it, so that `deltaic_status()` lists it. That includes plain views.
bool is_users_own(const store::Object& object);

/// Adds `deltaic_status()`: what `deltaic_objects()` cannot tell from the objects alone.
void register_status_function(duckdb::DatabaseInstance& duckdb);

}  // namespace deltaic::database
