#pragma once

#include "database/connection.hpp"

namespace deltaic::engine {

/// Runs each statement of a script in turn, and returns the result of the last. A syntax error anywhere stops
/// it before the first.
Result run_script(Session& session, const std::string& text, Arguments arguments);

}  // namespace deltaic::engine
