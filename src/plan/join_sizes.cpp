#include "plan/join_sizes.hpp"

#include <cmath>
#include "plan/properties.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::plan {

JoinSizes::JoinSizes(const Plan& plan, const Node& node, Guesses& guesses) : node_(node) {
  const DeltaJoin& join = *node.as<DeltaJoin>();
  std::vector<Equality> equalities = join.equalities;
  for (const DeltaJoin::Input& input : join.inputs)
    std::ranges::copy(input.keys, std::back_inserter(equalities));
  const std::vector<EqualSet> sets = equal_sets(equalities);
  for (const NodePtr& input : node.inputs) {
    const auto references = std::ranges::count_if(sets, [&](const EqualSet& equal) {
      const Columns own = only(equal.columns, input->columns);
      return !own.empty() && !is_unique_on(*input, own);
    });
    inputs_.push_back(guesses.size_of(*input, rows_if_empty(references)));
  }
  for (const EqualSet& equal : sets) count_values(plan, equal, guesses);
}

/// The columns are taken to refer to the one that is a table's key, or else to the one with most values. With
/// nothing to count, the smallest table is taken to hold each value once.
void JoinSizes::count_values(const Plan& plan, const EqualSet& equal, Guesses& guesses) {
  double smallest = HUGE_VAL;
  double most = 0;
  double of_key = 0;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Node& input = *node_.inputs[i];
    const Node* scan = scan_under(input);
    for (const ColumnId column : only(equal.columns, input.columns)) {
      smallest = std::min(smallest, table_rows(i));
      const ColumnInfo& info = plan.columns[column];
      const auto stored = scan != nullptr ? stored_column(input, column) : std::nullopt;
      if (!stored && !info.table) continue;
      const double own = stored ? guesses.distinct_values(*scan->as<Scan>()->table, *stored)
                                : guesses.distinct_values(*info.table, info.table_column);
      values_[column].own = own;
      most = std::max(most, own);
      if (stored && is_unique_on(input, {column})) of_key = std::max(of_key, own);
    }
  }
  if (of_key > 0) most = of_key;
  for (const ColumnId column : equal.columns) values_[column].joined = most > 0 ? most : smallest;
}

double JoinSizes::matches(std::size_t input, const Columns& key) const {
  double largest = 1;
  double product = 1;
  for (const ColumnId column : key) {
    largest = std::max(largest, values_.at(column).joined);
    product *= values_.at(column).joined;
  }
  // The columns of a composite key are not independent: together they have no more values than its table.
  const double found = rows(input) / std::max(largest, std::min(product, table_rows(input)));
  return is_unique_on(*node_.inputs[input], key) ? std::min(found, 1.0) : found;
}

double JoinSizes::rows_indexed(std::size_t input, const Columns& columns) const {
  double product = 1;
  for (const ColumnId column : columns) product *= values_.at(column).own;
  return product == 0 ? 0 : std::max(1.0, table_rows(input) / product);
}

}  // namespace deltaic::plan
