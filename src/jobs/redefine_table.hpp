#pragma once

#include "database/connection.hpp"

namespace deltaic::jobs {

/// Alters a table to be what a `CREATE TABLE` statement with its name would make. A change that would lose
/// rows or values is a `ConflictError`. Call inside `Connection::run_as_one`.
void redefine_table(database::Connection& connection, const store::Object& table,
                    const std::string& statement);

}  // namespace deltaic::jobs
