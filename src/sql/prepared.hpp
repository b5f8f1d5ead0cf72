#pragma once

#include "sql/session.hpp"

namespace deltaic::sql {

using Parameters = duckdb::identifier_map_t<duckdb::BoundParameterData>;

class RowStream;

/// Visits the expressions of a query or a write, each after its parts. Other statements have none.
void for_each_expression(duckdb::SQLStatement& statement,
                         const std::function<void(duckdb::unique_ptr<duckdb::ParsedExpression>&)>& visit);

/// A statement of DuckDB's, with what its earlier runs on one session have made of it.
///
/// The first run binds the parameters as constants. From the second on, a query or a write that reads only
/// the store is bound and planned once for each list of parameter types, provided that this gives the plan
/// which constants would. Drop it when the session's settings or temporary objects change.
class PreparedStatement {
 public:
  explicit PreparedStatement(duckdb::unique_ptr<duckdb::SQLStatement> statement);
  PreparedStatement(PreparedStatement&&) noexcept;
  PreparedStatement& operator=(PreparedStatement&&) noexcept;
  ~PreparedStatement();

  duckdb::SQLStatement& parsed() const { return *statement_; }
  /// An `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
  bool writes_rows() const;
  /// Whether it has been found to write only the rows that it lists, or whose keys it lists.
  bool is_direct() const;

  struct NamedColumns {
    std::vector<std::string> names;
    duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
  };

  /// DuckDB's result, only the number of rows affected, or only a query's rows, at once or as a stream.
  using Outcome = std::variant<duckdb::unique_ptr<duckdb::QueryResult>, std::uint64_t, NamedColumns,
                               std::shared_ptr<RowStream>>;
  /// Throws errors as our classes.
  Outcome run(Session& session, Parameters& parameters, bool may_stream = false);

 private:
  struct Form;

  Form* form_for(Session& session, Parameters& parameters);

  duckdb::unique_ptr<duckdb::SQLStatement> statement_;
  std::vector<Form> forms_;
};

}  // namespace deltaic::sql
