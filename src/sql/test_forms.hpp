// The short forms of `CREATE TEST`, which are spelled as constraints are.
#pragma once

#include "sql/tokens.hpp"

namespace deltaic::sql {

/// Reads all that follows `ON`, and returns the query for the rows that break it.
std::string violations_query(TokenReader& in);

}  // namespace deltaic::sql
