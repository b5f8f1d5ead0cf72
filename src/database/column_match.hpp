// Fitting rows that were handed in to a table, by the names of their columns.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::database {

struct InputColumn {
  std::string name;
  duckdb::LogicalType type;
  /// Among the columns of the rows.
  std::size_t position = 0;
};

std::vector<InputColumn> input_columns(const std::vector<std::string>& names, const Types& types);

/// A column for a table that does not have it yet.
store::Column new_column(const InputColumn& input);

/// Adds the input's new columns to the table, and widens those that it has wider. A column that the input
/// lacks, or whose types do not fit one into the other, is an `InputError`.
void extend_table(store::Transaction& transaction, const store::Object& table,
                  const std::vector<InputColumn>& input);

/// Puts the input's columns into the order and the types of a table that was extended for them.
class ColumnMatch {
 public:
  ColumnMatch(const store::Definition& table, const std::vector<InputColumn>& input);

  /// The result is lent until the next call.
  duckdb::DataChunk& apply(duckdb::DataChunk& rows);

  /// Once the generated columns of that result are computed: an `InputError` if the rows give others.
  void check_generated(duckdb::DataChunk& rows);

 private:
  const store::Definition& table_;
  std::vector<std::optional<std::size_t>> positions_;
  duckdb::DataChunk matched_;
};

}  // namespace deltaic::database
