#pragma once

#include "database/connection.hpp"
#include "database/result_builder.hpp"

namespace deltaic::database {

/// `CALL compact()`: folds every segment and run, applies retention, and frees what no reader needs.
void compact(Connection& connection);

/// `CALL verify()`: checks every checksum, and compares each view that is not stale with its query. Gives a
/// row for each table and view, or throws a `StoreError`.
Result verify(Connection& connection);
/// Its columns, without a row.
ResultBuilder verification_report(Connection& connection);

}  // namespace deltaic::database
