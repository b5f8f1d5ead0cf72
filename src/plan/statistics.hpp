// Guesses about the rows that the tables hold now. They choose the order of joins, and nothing else.
#pragma once

#include <map>

#include "plan/node.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::plan {

/// Counts the distinct values of columns, and remembers each count until its table has changed by half.
class Statistics {
 public:
  double distinct_values(const store::Transaction& transaction, const store::Object& table,
                         std::size_t column);

 private:
  struct Count {
    double values = 0;
    std::uint64_t good_until_changed_rows = 0;
  };
  std::map<std::pair<store::ObjectId, std::size_t>, Count> counts_;
};

struct Estimate {
  double rows = 1;
  /// The rows of the largest table below, before any filter.
  double table_rows = 1;
};

/// An empty table counts as `rows_if_empty`.
Estimate estimate(const Node& node, double rows_if_empty);

}  // namespace deltaic::plan
