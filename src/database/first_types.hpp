// A column that has only been NULL has no type yet, and takes the first real one that is written to it.
#pragma once

#include <set>

#include "database/column_match.hpp"
#include "sql/prepared.hpp"

namespace deltaic::database {

/// Whether the type, or a part of it, is that of NULL alone.
bool lacks_type(const duckdb::LogicalType& type);

/// `given`, with the types of `known` where it lacks its own.
duckdb::LogicalType completed_type(const duckdb::LogicalType& given, const duckdb::LogicalType& known);

/// Gives a table's untyped columns the types of the input's columns of their names, where no value is in the
/// way. With `widens`, such a column of numbers goes on to widen, where SQL would round the values to fit.
void take_first_types(store::Transaction& transaction, store::ObjectId table,
                      const std::vector<InputColumn>& input, bool widens = false);

/// The same for the values of an `INSERT`, `UPDATE`, `MERGE` or `COPY FROM`. Any other statement is left
/// alone.
void take_first_types(duckdb::ClientContext& context, store::Transaction& transaction,
                      const duckdb::SQLStatement& statement, const sql::Parameters& parameters);

/// Looks at a `CREATE TABLE AS` before it runs. Any other statement is left alone.
class TableFromQuery {
 public:
  TableFromQuery(duckdb::ClientContext& context, const store::Transaction& transaction,
                 const duckdb::SQLStatement& statement, const sql::Parameters& parameters);

  /// Once it has run: marks the columns that have only NULLs, and a type that nobody chose.
  void leave_types_open(store::Transaction& transaction) const;

 private:
  std::optional<store::Name> name_;
  store::ObjectPtr earlier_;
  std::vector<InputColumn> bound_;
  /// The types that the query's inputs show for columns without values, and the names of their other columns.
  Types guessed_;
  std::set<std::string> typed_names_;
};

}  // namespace deltaic::database
