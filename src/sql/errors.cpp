#include "sql/errors.hpp"

namespace deltaic::sql {
namespace {

using duckdb::ExceptionType;

/// The key of an exception's extra information under which our class travels.
constexpr const char* kClassKey = "deltaic_class";

}  // namespace

std::string class_name(const Error& error) {
  if (dynamic_cast<const QueryError*>(&error) != nullptr) return "query";
  if (dynamic_cast<const ConflictError*>(&error) != nullptr) return "conflict";
  if (dynamic_cast<const InputError*>(&error) != nullptr) return "input";
  if (dynamic_cast<const StoreError*>(&error) != nullptr) return "store";
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) return "interrupted";
  return "internal";
}

void throw_named(const std::string& name, const std::string& message) {
  if (name == "query") throw QueryError(message);
  if (name == "conflict") throw ConflictError(message);
  if (name == "input") throw InputError(message);
  if (name == "store") throw StoreError(message);
  if (name == "interrupted") throw Interrupted(message);
  throw Error(message);
}

void rethrow(const duckdb::ErrorData& error, const std::string& prefix) {
  if (const auto ours = error.ExtraInfo().find(kClassKey); ours != error.ExtraInfo().end()) {
    throw_named(ours->second, prefix + error.RawMessage());
  }
  const std::string message = prefix + error.Message();
  switch (error.Type()) {
    case ExceptionType::CONSTRAINT:
    case ExceptionType::DEPENDENCY:
      throw ConflictError(message);
    case ExceptionType::IO:
    case ExceptionType::HTTP:
      throw InputError(message);
    case ExceptionType::INTERRUPT:
      throw Interrupted("interrupted");
    case ExceptionType::INTERNAL:
    case ExceptionType::FATAL:
      throw Error(message);
    default:
      throw QueryError(message);
  }
}

void rethrow_current(const std::string& prefix) {
  try {
    throw;
  } catch (const Error& error) {
    throw_named(class_name(error), prefix + error.what());
  } catch (const duckdb::Exception& exception) {
    rethrow(duckdb::ErrorData(exception), prefix);
  } catch (const std::exception& exception) {
    throw Error(prefix + exception.what());
  }
}

void rethrow_pointing_into(const std::string& query) {
  try {
    throw;
  } catch (const duckdb::Exception& exception) {
    duckdb::ErrorData error(exception);
    if (error.RawMessage().find("\nLINE ") == std::string::npos) error.AddErrorLocation(query);
    rethrow(error);
  } catch (...) {
    rethrow_current();
  }
}

void throw_into_duckdb(const Error& error) {
  throw duckdb::Exception({{kClassKey, class_name(error)}}, ExceptionType::INVALID_INPUT, error.what());
}

}  // namespace deltaic::sql
