// Takes the clock and the user's functions out of expressions over the rows of one node, by putting nodes on
// top of that.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

bool has_user_call(const duckdb::Expression& expression);
/// Whether it has such a call, or one of the clock.
bool needs_lifting(const duckdb::Expression& expression);

/// Whether it is a comparison that costs only the rows that cross.
bool has_only_crossings(const Builder& build, const duckdb::Expression& test);
/// The same, where a search can find the time at which each does.
bool has_only_searches(const Builder& build, const duckdb::Expression& test);

void lift_expression(Builder& build, NodePtr& rows, Expr& expression);
/// Leaves the rows that meet the condition.
void lift_filter(Builder& build, NodePtr& rows, Expr condition);

/// For an inequality that has only searches, with a column on its left and a bound of `rows` on its right:
/// gives each row what a `Nearest` does. `read_values` makes a node whose one column has that column's
/// values.
ColumnId lift_bound(Builder& build, NodePtr& rows, const duckdb::Expression& test,
                    const std::function<NodePtr()>& read_values);

}  // namespace deltaic::plan
