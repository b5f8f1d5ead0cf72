#pragma once

#include <functional>
#include "plan/node.hpp"

namespace deltaic::plan {

/// Adjacent inner joins, taken apart.
struct JoinParts {
  std::vector<NodePtr> parts;
  std::vector<Expr> conditions;
};

bool is_inner_join(const Node& node);
/// Whether it is one, or a filter above one.
bool is_among_inner_joins(const Node& node);

/// Whether the inputs of adjacent inner joins that have these columns are tied together, by keys or by bands
/// with both bounds. The top one may be a join of any kind. Conditions that read the clock do not count.
bool are_linked(const Node& top, const Columns& columns);

/// Goes down through the inner joins and filters that it `opens`, and has `prepare` see each part below them.
JoinParts take_apart(NodePtr top, const std::function<bool(const Node&)>& opens,
                     const std::function<void(NodePtr&)>& prepare);

}  // namespace deltaic::plan
