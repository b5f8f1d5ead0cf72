#pragma once

#include "plan/equal_columns.hpp"
#include "plan/statistics.hpp"

namespace deltaic::plan {

/// Guesses about the inputs of one `DeltaJoin`.
class JoinSizes {
 public:
  JoinSizes(const Plan& plan, const Node& node, Guesses& guesses);

  /// Before its filters, and after them.
  double table_rows(std::size_t input) const { return inputs_[input].table_rows; }
  double rows(std::size_t input) const { return inputs_[input].rows; }

  /// How many of an input's rows one value of a key is likely to match.
  double matches(std::size_t input, const Columns& key) const;

  /// How many rows of its table an index on these columns gives for a key that it has. Zero if the table was
  /// empty.
  double rows_indexed(std::size_t input, const Columns& columns) const;

 private:
  struct Values {
    /// Of the column itself, or zero; and of all the columns that it is joined to.
    double own = 0;
    double joined = 1;
  };

  void count_values(const Plan& plan, const EqualSet& equal, Guesses& guesses);

  const Node& node_;
  std::vector<Estimate> inputs_;
  std::map<ColumnId, Values> values_;
};

}  // namespace deltaic::plan
