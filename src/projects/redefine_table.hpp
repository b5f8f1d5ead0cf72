#pragma once

#include "database/connection.hpp"

namespace deltaic::projects {

/// Alters a table to be what a `CREATE TABLE` statement with its name would make. A change that would lose
/// rows or values is a `ConflictError`, unless it `may_replace` the table. `body` is the statement from its
/// second word. Call inside `Connection::run_as_one`.
void redefine_table(database::Connection& connection, const store::Object& table, const std::string& body,
                    bool may_replace);

}  // namespace deltaic::projects
