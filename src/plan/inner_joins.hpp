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

/// Goes down through the inner joins and filters that it `opens`, and has `prepare` see each part below them.
JoinParts take_apart(NodePtr top, const std::function<bool(const Node&)>& opens,
                     const std::function<void(NodePtr&)>& prepare);

}  // namespace deltaic::plan
