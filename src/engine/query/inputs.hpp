// The two ends of a query over files, as objects of a store.
#pragma once

#include "deltaic/query.hpp"
#include "engine/streams/sources.hpp"

namespace deltaic::engine {

/// `CREATE OR REPLACE SOURCE` or `SINK`.
sql::CreateConnector connector_statement(const store::Name& name, const Endpoint& endpoint);

/// Of the table or view that holds the query's rows.
inline store::Name output_name() { return {"deltaic", "output"}; }
/// The same for its sink. A topic takes the rows of each `job` once; without one, this run is a job of its
/// own.
sql::CreateConnector output_statement(const Endpoint& sink, const std::optional<std::string>& job);
/// A query may repeat a name, but a table may not.
std::vector<std::string> distinct_names(const std::vector<std::string>& names);

/// Of the query's stream, or empty. Throws if two inputs have the same name.
std::string checked_stream_name(const Query& query);

/// The query's text in one spelling. Throws unless it is one `SELECT`.
std::string normal_query(Session& session, const std::string& text);

/// Writes the tables from memory, and returns the name of one that differs from what the store had.
std::optional<std::string> write_tables(Session& session, Query& query);

bool binds(Session& session, const std::string& query);

/// A source's column that has only been NULL shows as text. This makes numbers of those that the query needs
/// so.
void take_empty_columns_for_numbers(Session& session, store::Transaction& transaction,
                                    const std::string& query);

/// If the query binds only once a column of numbers in the stream is a time: that column.
std::optional<std::string> find_epoch_column(Session& session, store::Transaction& transaction,
                                             const std::string& stream, const std::string& query);

/// Throws the error again. One about an unknown table then says what the stream is called.
[[noreturn]] void rethrow_naming_stream(const QueryError& error, const std::string& stream);

}  // namespace deltaic::engine
