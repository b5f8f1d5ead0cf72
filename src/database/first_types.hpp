// A column that has only been NULL has no type yet, and takes the first real one that is written to it.
#pragma once

#include "database/column_match.hpp"
#include "sql/prepared.hpp"

namespace deltaic::database {

/// Whether the type, or a part of it, is that of NULL alone.
bool lacks_type(const duckdb::LogicalType& type);

/// `given`, with the types of `known` where it lacks its own.
duckdb::LogicalType completed_type(const duckdb::LogicalType& given, const duckdb::LogicalType& known);

/// Gives a table's untyped columns the types of the input's columns of their names, where no value is in the
/// way.
void take_first_types(store::Transaction& transaction, store::ObjectId table,
                      const std::vector<InputColumn>& input);

/// The same for the values of an `INSERT`, `UPDATE` or `MERGE`. Any other statement is left alone.
void take_first_types(duckdb::ClientContext& context, store::Transaction& transaction,
                      const duckdb::SQLStatement& statement, const sql::Parameters& parameters);

}  // namespace deltaic::database
