#pragma once

#include "plan/builder.hpp"
#include "plan/inner_joins.hpp"

namespace deltaic::plan {

/// Turns the join of a `UNION ALL` of tables with look-ups by key into a union of joins, each made by
/// `assemble`. Those can probe the tables' shared indexes, where the one join would keep a copy of the union.
/// Null, with nothing changed, if the joins are not of that shape.
NodePtr join_each_branch(Builder& build, JoinParts& joins, const std::function<NodePtr(JoinParts)>& assemble);

}  // namespace deltaic::plan
