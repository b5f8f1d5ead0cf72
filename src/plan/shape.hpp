#pragma once

#include "plan/node.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::plan {

/// A plan without its types. If a query has one shape before and after its inputs' columns were widened, both
/// plans give the same values for the earlier rows, so that the state of one can be converted for the other.
struct Shape {
  /// Empty if it cannot be told.
  std::string text;
  /// A name for each column (see `meaning.hpp`), and a number for each node that does not go row by row.
  std::map<ColumnId, std::string> columns;
  std::map<const Node*, std::size_t> nodes;
};

/// `earlier` has the inputs as they were before the widening.
Shape shape_of(const Plan& plan, const store::Snapshot& earlier);

/// Whether the call only shows a key of its aggregate, as one does for a type with equal values that differ.
bool shows_key(const Call& call, const Aggregate& aggregate);

}  // namespace deltaic::plan
