// What holds for a node's rows whatever the tables come to contain. Both are used to keep less state.
#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Whether no two rows agree on all of `columns`. With none: whether there is at most one row.
bool is_unique_on(const Node& node, const Columns& columns);

/// Whether a row, once there, never leaves.
bool is_append_only(const Node& node);

}  // namespace deltaic::plan
