// Where a subquery or a lateral reads a list from outside, DuckDB numbers the outer rows to tell them apart.
// One new row would then change the numbers of all that come after it. Any labels will do that differ for
// rows that differ.
#pragma once

#include <duckdb/planner/operator/logical_window.hpp>

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Whether it is that numbering, and no window of the query's own.
bool only_labels_rows(const duckdb::LogicalWindow& window);

/// The labels that the node gives, if it is such a window.
std::optional<ColumnId> labels_of(const Node& node);

/// Moves a filter below such a window, where it may hold the key of a join.
void filter_before_labels(NodePtr& node);

/// Has such a window rank only the rows that share a hash, and puts the hash before the rank. Call it after
/// pruning, when it is known which columns the rows have.
void label_by_hash(Builder& build, NodePtr& node);

}  // namespace deltaic::plan
