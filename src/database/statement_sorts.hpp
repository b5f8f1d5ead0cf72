// What a connection must know of a statement before it runs it.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// Whether it should wait for the writer's turn first. A wrong `kReads` costs only a second run.
Connection::Intent intent_of(Connection& connection, const sql::ForDuckDb& statement);

/// Whether running it leaves the meaning of other statements as it was, so that all can stay prepared.
bool can_run_again(const sql::ForDuckDb& statement);

/// Whether it may give rows or take parameters, and binding it has no effect.
bool can_be_described(const sql::ForDuckDb& statement);

/// Whether it may change a setting or an attached database that all connections have.
bool reaches_other_connections(const duckdb::SQLStatement& statement);
bool creates_temporary(const duckdb::SQLStatement& statement);

/// Makes a `SET` or `RESET` without a scope hold for one connection, where the setting allows that.
void keep_setting_to_connection(duckdb::SQLStatement& statement);

void refuse_losing_the_catalog(const duckdb::SQLStatement& statement);

/// Our own statements, and the queries of views, look for a bare name in the store's default schema. Under
/// another search path they would silently mean something else than the user's other statements do.
void refuse_another_search_path(duckdb::ClientContext& context, const sql::Statement& statement);

}  // namespace deltaic::database
