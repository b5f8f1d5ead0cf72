// `SET deltaic_clock`, which stops one connection's clock at a time, as a test needs.
#pragma once

#include <duckdb.hpp>

#include "store/catalog/kind.hpp"

namespace deltaic::sql {

void register_clock_setting(duckdb::DBConfig& config);

/// The time that the setting has, or else that of the system's clock.
store::Time time_of(duckdb::ClientContext& context);

/// Makes `now()` and its kin give this time in the context's open transaction.
void set_transaction_time(duckdb::ClientContext& context, store::Time time);

}  // namespace deltaic::sql
