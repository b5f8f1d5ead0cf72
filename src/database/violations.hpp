// A test is a view, and each of its rows is a violation.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// As of its last refresh.
inline bool has_violations(const store::Object& object) {
  return object.kind().is_test() && object.contents.rows > 0;
}

/// Whether its violations stop a refresh or a run.
inline bool is_strict_test(const store::Object& object) {
  return object.kind().severity() == store::Severity::kError;
}

/// Names the test, and shows its first rows. Call inside a statement.
std::string describe_violations(Connection& connection, const store::Object& test);

}  // namespace deltaic::database
