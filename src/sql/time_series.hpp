#pragma once

#include <duckdb.hpp>

namespace deltaic::sql {

/// Once a lateral `range` or `generate_series` of TIMESTAMPTZ has met a row whose series is empty, DuckDB
/// takes those of all later rows for empty too. This keeps such rows from it. Call it as
/// `ClockWatch::install`.
void mend_time_series(duckdb::ClientContext& context);

}  // namespace deltaic::sql
