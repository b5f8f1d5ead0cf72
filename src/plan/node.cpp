#include "plan/node.hpp"

namespace deltaic::plan {
namespace {

template <class Owner, class Visit>
void walk(Owner& node, const Visit& visit) {
  for (auto& input : node->inputs) walk(input, visit);
  visit(node);
}

}  // namespace

void for_each_column(Call& call, const std::function<void(ColumnId&)>& visit) {
  for (ColumnId& column : call.arguments) visit(column);
  for (SortKey& key : call.order) visit(key.column);
  if (call.filter) visit(*call.filter);
}

Columns columns_read(const Call& call) {
  Columns read = united(united({}, call.arguments), columns_of(call.order));
  return call.filter ? united(read, {*call.filter}) : read;
}

Order followed_by(Order first, const Order& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Columns columns_of(const Order& order) {
  Columns columns;
  for (const SortKey& key : order) columns.push_back(key.column);
  return columns;
}

Types Plan::types(const Columns& of) const {
  Types result;
  for (const ColumnId column : of) result.push_back(type(column));
  return result;
}

void Plan::for_each_node(const std::function<void(NodePtr&)>& visit) {
  for (const auto& subplan : shared) walk(subplan->root, visit);
  walk(root, visit);
}

void Plan::for_each_node(const std::function<void(const Node&)>& visit) const {
  const auto visit_owned = [&](const NodePtr& node) { visit(*node); };
  for (const auto& subplan : shared) walk(subplan->root, visit_owned);
  walk(root, visit_owned);
}

std::vector<Node*> path_under_computed_columns(Node& top) {
  std::vector<Node*> path{&top};
  while (path.back()->as<Extend>() != nullptr) path.push_back(path.back()->inputs[0].get());
  return path;
}

}  // namespace deltaic::plan
