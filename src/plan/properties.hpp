// What holds for a node's rows whatever the tables come to contain. Both are used to keep less state.
#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Whether no two rows agree on all of `columns`. With none: whether there is at most one row.
bool is_unique_on(const Node& node, const Columns& columns);

/// The places of a few of the plan's outputs on which its rows are unique. Empty if there are none, or none
/// are needed.
std::vector<std::size_t> implied_key(const Plan& plan);

/// Whether a row, once there, never leaves.
bool is_append_only(const Node& node);
/// The same, if none ever leaves a materialized view that it reads.
bool grows_with_its_views(const Node& node);

}  // namespace deltaic::plan
