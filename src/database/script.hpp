#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// Runs each statement of a script in turn, and returns the result of the last. A syntax error anywhere stops
/// it before the first.
Result run_script(Connection& connection, const std::string& text, Arguments arguments);

}  // namespace deltaic::database
