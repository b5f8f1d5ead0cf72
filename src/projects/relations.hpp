// Which tables and views a statement names, found without binding it, as they need not exist yet.
#pragma once

#include "sql/statement.hpp"

namespace deltaic::projects {

/// Those that it reads. A common table expression is none. One without a schema has an empty one.
std::vector<store::Name> relations_read(duckdb::Connection& parser, const sql::Statement& statement);

/// Gives such a name its schema: `first_schema` if that has it, and otherwise the default one.
store::Name with_schema(store::Name relation, const std::string& first_schema,
                        const std::function<bool(const store::Name&)>& exists);

}  // namespace deltaic::projects
