// The two ends of a query over files, as objects of a store.
#pragma once

#include "deltaic/query.hpp"
#include "streams/sources/sources.hpp"
#include "views/job_notes.hpp"

namespace deltaic::jobs {

/// `CREATE OR REPLACE SOURCE` or `SINK`.
sql::CreateConnector connector_statement(const store::Name& name, const Endpoint& endpoint);

/// Defines the sink of the query's rows. A topic takes the rows of each `job` once; without one, this run is
/// a job of its own.
sql::CreateConnector output_statement(const Endpoint& sink, const std::optional<std::string>& job);

/// Of the query's stream, or empty. Throws if two inputs have the same name.
std::string checked_stream_name(const Query& query);

/// The query's text in one spelling. Throws unless it is one `SELECT`.
std::string normal_query(database::Connection& connection, const std::string& text);

/// Writes the tables from memory, and returns the name of one that differs from what the store had.
std::optional<std::string> write_tables(database::Connection& connection, Query& query);

bool binds(database::Connection& connection, const std::string& query);

/// A source's column that has only been NULL shows as text. This makes numbers of those that the query needs
/// so.
void take_empty_columns_for_numbers(database::Connection& connection, store::Transaction& transaction,
                                    const std::string& query);

/// If the query binds only once a column of numbers in the stream is a time: that column.
std::optional<std::string> find_epoch_column(database::Connection& connection,
                                             store::Transaction& transaction, const std::string& stream,
                                             const std::string& query);

/// Throws the error again. One about an unknown table then says what the stream is called.
[[noreturn]] void rethrow_naming_stream(const QueryError& error, const std::string& stream);

}  // namespace deltaic::jobs
