// Errors on their way between DuckDB's exceptions and our classes.
#pragma once

#include <string>

#include <duckdb.hpp>

#include "deltaic/error.hpp"

namespace deltaic::sql {

/// Throws the error as one of our classes: the one it had, if it began as ours.
[[noreturn]] void rethrow(const duckdb::ErrorData& error, const std::string& prefix = "");

/// Call in a `catch` block. Throws the exception being handled, DuckDB's or ours, as one of our classes.
[[noreturn]] void rethrow_current(const std::string& prefix = "");

/// The same, and if DuckDB's error has a place in `query`, the message shows that line with a mark below it.
[[noreturn]] void rethrow_pointing_into(const std::string& query);

/// One of our classes as a word, and an error of that class again.
std::string class_name(const Error& error);
[[noreturn]] void throw_named(const std::string& name, const std::string& message);

/// Throws the error as a DuckDB exception from which `rethrow` gets its class back.
[[noreturn]] void throw_into_duckdb(const Error& error);

/// Wraps the body of a callback that DuckDB calls, if it can throw one of our errors.
template <class Body>
auto called_by_duckdb(Body body) {
  try {
    return body();
  } catch (const Error& error) {
    throw_into_duckdb(error);
  }
}

}  // namespace deltaic::sql
