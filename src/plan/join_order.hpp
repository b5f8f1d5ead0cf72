#pragma once

#include "plan/builder.hpp"
#include "plan/statistics.hpp"

namespace deltaic::plan {

/// The order that was chosen: for each inner join in turn, the numbers of its two inputs.
using JoinOrder = std::vector<std::uint32_t>;

/// Orders each group of adjacent inner joins, and lowers every join. It follows `order` as far as that goes,
/// and adds the choices that it has to make.
///
/// Every join's inputs are stored, so it greedily makes the smallest result first. It takes equalities before
/// other conditions, and a cross product only where no condition connects what is left.
void order_joins(Builder& build, JoinOrder& order,
                 const std::function<double(const ColumnInfo&)>& distinct_values);

}  // namespace deltaic::plan
