#pragma once

#include "sql/statement.hpp"

namespace deltaic::sql {

/// Binds and evaluates the value of an option, inside a transaction of the context. A bare word is text, and
/// no value at all is true.
Option evaluate_option(duckdb::ClientContext& context, const std::string& name,
                       const duckdb::ParsedExpression* value);

/// NULL restores the default. An option that this kind of object lacks, or a wrong value, is a `QueryError`.
/// A source or a sink leaves the options that are not the store's to its connector.
void set_option(store::Kind& kind, const store::Name& object, const Option& option);

/// The value of an expression that refers to no column, inside a transaction of the context.
duckdb::Value evaluate_constant(duckdb::ClientContext& context, const duckdb::ParsedExpression& expression);

/// A list is its items with commas between them.
std::string option_as_text(const store::Name& object, const Option& option);

}  // namespace deltaic::sql
