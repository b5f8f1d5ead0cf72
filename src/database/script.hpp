#pragma once

#include "database/connection.hpp"
#include "sql/signature.hpp"

namespace deltaic::database {

/// Runs each statement of a script in turn, and returns the result of the last. A syntax error anywhere stops
/// it before the first.
Result run_script(Connection& connection, const std::string& text, Arguments arguments);

/// The same for one statement. In an open transaction, a query may give a stream of its rows instead.
using Answer = std::variant<Result, std::shared_ptr<sql::RowStream>>;
Answer run_or_stream(Connection& connection, const std::string& text, sql::Parameters parameters);

/// Of one statement, as `sql::signature_of`. A mistake does not harm an open transaction.
sql::Signature signature_of(Connection& connection, const std::string& text, Types parameters);

}  // namespace deltaic::database
