#include "plan/inner_joins.hpp"

#include <algorithm>

namespace deltaic::plan {

bool is_inner_join(const Node& node) {
  return node.as<Join>() != nullptr && node.as<Join>()->kind == JoinKind::kInner;
}

JoinParts take_apart(NodePtr top, const std::function<bool(const Node&)>& opens,
                     const std::function<void(NodePtr&)>& prepare) {
  JoinParts all;
  const std::function<void(NodePtr)> add = [&](NodePtr node) {
    if (!opens(*node)) {
      prepare(node);
      return all.parts.push_back(std::move(node));
    }
    for (NodePtr& input : node->inputs) add(std::move(input));
    std::ranges::move(is_inner_join(*node) ? node->as<Join>()->conditions : node->as<Filter>()->conditions,
                      std::back_inserter(all.conditions));
  };
  add(std::move(top));
  return all;
}

}  // namespace deltaic::plan
