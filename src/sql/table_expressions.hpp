// The SQL that a table keeps about its own columns: defaults, checks, generated columns and the keys of
// indexes.
#pragma once

#include "sql/evaluator.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// Binds it over some of the table's columns, which are to be the first of a batch. Call it inside a
/// transaction of the context.
duckdb::unique_ptr<duckdb::Expression> bind_over(duckdb::ClientContext& context, const std::string& sql,
                                                 const store::Definition& table,
                                                 std::span<const std::size_t> columns);

/// The numbers of the columns that it names, in ascending order.
std::vector<std::size_t> columns_in(duckdb::ClientContext& context, const std::string& sql,
                                    const store::Definition& table);

/// The same text with another name for one of the table's columns, or else with no name of the table before
/// any.
std::string with_column_renamed(duckdb::ClientContext& context, const std::string& sql,
                                const store::Definition& table, std::optional<std::size_t> column = {},
                                const std::string& name = {});

/// Why it may give another value for the same row at another time, or null if it cannot.
const char* why_it_varies(duckdb::ClientContext& context, const std::string& sql,
                          const store::Definition& table, const duckdb::LogicalType* cast_to = nullptr);

/// The sequences that its defaults draw on, and the macros that its generated columns call. It binds all of
/// the table's expressions, and so finds their mistakes.
std::vector<store::ObjectId> dependencies_of(duckdb::ClientContext& context, const store::Definition& table);

/// Notes the signatures of the user's functions that it calls. A process without them can then do all that
/// needs no call, such as a `DELETE`.
void note_functions_of(duckdb::ClientContext& context, const store::Definition& table);

/// A generated column that reads this one, or null.
const store::Column* generated_from(duckdb::ClientContext& context, const store::Definition& table,
                                    std::size_t column);

/// For `store::Client::bind_key`. It uses a connection of its own, so a statement may be running.
class Session;
store::KeyFunction bind_key(Session& session, const store::Object& table, const store::IndexKey& key);

}  // namespace deltaic::sql
