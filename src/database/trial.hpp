// A trial runs a pipeline on samples in a scratch store, and must write nowhere else.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// From now on the session creates no sink, and no statement of it writes a file.
void begin_trial(Connection& connection);

/// Makes an `ATTACH` read-only. False for a statement that only writes files, and is to be left out.
bool fit_to_trial(duckdb::SQLStatement& statement);

}  // namespace deltaic::database
