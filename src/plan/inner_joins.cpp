#include "plan/inner_joins.hpp"

#include <algorithm>

#include "plan/clock.hpp"

namespace deltaic::plan {
namespace {

/// The columns of each input of adjacent joins, and the comparisons between those.
struct JoinGraph {
  std::vector<Columns> parts;
  std::vector<Comparison> comparisons;

  void add(const Node& node) {
    const auto* join = node.as<Join>();
    for (const Expr& condition : join != nullptr ? join->conditions : node.as<Filter>()->conditions) {
      const auto test = as_comparison(*condition);
      if (test && !has_clock_call(*condition) && !columns_in(*test->left).empty() &&
          !columns_in(*test->right).empty())
        comparisons.insert(comparisons.end(), {*test, test->flipped()});
    }
    for (const NodePtr& input : node.inputs)
      is_among_inner_joins(*input) ? add(*input) : parts.push_back(input->columns);
  }

  bool is_link(const Comparison& test) const {
    const auto closes_band = [&](const Comparison& other) {
      return other.is_inequality() && other.left_is_greater() != test.left_is_greater() &&
             other.left->Equals(*test.left);
    };
    return test.is_equality() || (test.is_inequality() && std::ranges::any_of(comparisons, closes_band));
  }

  /// Makes one part of all that have any of these columns.
  void merge(const Columns& columns) {
    Columns merged;
    std::erase_if(parts, [&](const Columns& part) {
      if (only(part, columns).empty()) return false;
      merged = united(std::move(merged), part);
      return true;
    });
    parts.push_back(std::move(merged));
  }
};

}  // namespace

bool is_inner_join(const Node& node) {
  return node.as<Join>() != nullptr && node.as<Join>()->kind == JoinKind::kInner;
}

bool is_among_inner_joins(const Node& node) {
  return is_inner_join(node) || (node.as<Filter>() != nullptr && is_among_inner_joins(*node.inputs[0]));
}

bool are_linked(const Node& top, const Columns& columns) {
  if (top.as<Join>() == nullptr && !is_among_inner_joins(top)) return true;
  JoinGraph graph;
  graph.add(top);
  for (const Comparison& test : graph.comparisons) {
    if (graph.is_link(test)) graph.merge(united(columns_in(*test.left), columns_in(*test.right)));
  }
  return std::ranges::any_of(graph.parts, [&](const Columns& part) { return contains_all(part, columns); });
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
