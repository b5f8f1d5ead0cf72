// Rewrites that give the same rows with less state. Each looks at one node, whose inputs are already done.
#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Puts a `TopN` under a `row_number()` that a filter bounds, so that only the winners are numbered.
/// `with_ties` does the same for `rank()` instead.
void recognize_top_n(NodePtr& node, bool with_ties);

/// Removes a `Distinct` whose input has no repeats.
void drop_needless_distinct(NodePtr& node);

/// Moves a semi join on plain equalities below the inner joins of its left input, which then store only the
/// rows that pass it. Call it before the joins are ordered.
void push_down_semi_join(NodePtr& node);

/// DuckDB makes of `EXISTS (… WHERE f.ts < e.ts)` an inner join with the outer values, of which it then asks
/// only which are there. Makes that a semi join, which meets one extreme value and not all pairs.
void drop_needless_pairs(NodePtr& node);

}  // namespace deltaic::plan
