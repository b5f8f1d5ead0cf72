// Inputs of joins that are the rows of a table or view, with nothing done to them but row by row.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// The scan below, if the node only filters its rows and computes columns. Otherwise null.
const Node* scan_under(const Node& node);

/// For such a node: the table's column that has the same values as one of the node's, in a type that may be
/// narrower.
std::optional<std::size_t> stored_column(const Node& node, ColumnId column);

/// The column, if the expression gives its values in the same or a wider type. That cannot fail.
std::optional<ColumnId> as_widened_column(const duckdb::Expression& expression);

/// The new column for each old one.
using Copies = std::map<ColumnId, ColumnId>;
/// A copy of such a node. `copies` gets the columns that it lacks.
NodePtr copy_stored_input(Builder& build, const Node& node, Copies& copies);
Expr over_copies(const Builder& build, const duckdb::Expression& expression, const Copies& copies);

/// Has each reader of a subplan that only filters a scan do so by itself.
void copy_shared_scans(Builder& build);

}  // namespace deltaic::plan
