#include "plan/union_joins.hpp"

#include "plan/properties.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::plan {
namespace {

bool is_union_of_tables(const NodePtr& node) {
  return node->as<Union>() != nullptr && std::ranges::any_of(node->inputs, [](const NodePtr& branch) {
           return scan_under(*branch) != nullptr;
         });
}

/// Whether a row with these columns finds at most one stored row of the part.
bool is_looked_up(const Node& part, const Columns& reached, const std::vector<Expr>& conditions) {
  Columns key;
  for (const Expr& condition : conditions) {
    const auto comparison = as_comparison_across(*condition, reached, part.columns);
    if (!comparison || !comparison->is_equality()) continue;
    if (const auto column = as_widened_column(*comparison->right)) key.push_back(*column);
  }
  return !key.empty() && scan_under(part) != nullptr && is_unique_on(part, key);
}

}  // namespace

NodePtr join_each_branch(Builder& build, JoinParts& joins,
                         const std::function<NodePtr(JoinParts)>& assemble) {
  const auto found = std::ranges::find_if(joins.parts, is_union_of_tables);
  if (found == joins.parts.end() || joins.parts.size() == 1) return nullptr;
  Columns reached = (*found)->columns;
  std::vector<const Node*> others;
  while (others.size() + 1 < joins.parts.size()) {
    const auto next = std::ranges::find_if(joins.parts, [&](const NodePtr& part) {
      return std::ranges::count(others, part.get()) == 0 && is_looked_up(*part, reached, joins.conditions);
    });
    if (next == joins.parts.end()) return nullptr;
    reached = united(reached, others.emplace_back(next->get())->columns);
  }

  NodePtr all = std::move(*found);
  for (std::size_t branch = 0; branch < all->inputs.size(); ++branch) {
    Columns& sources = all->as<Union>()->sources[branch];
    Copies copies;
    for (std::size_t i = 0; i < sources.size(); ++i) copies[all->columns[i]] = sources[i];
    JoinParts own;
    own.parts.push_back(std::move(all->inputs[branch]));
    for (const Node* other : others) own.parts.push_back(copy_stored_input(build, *other, copies));
    for (const Expr& condition : joins.conditions)
      own.conditions.push_back(over_copies(build, *condition, copies));
    all->inputs[branch] = assemble(std::move(own));
    sources.clear();
    for (const ColumnId column : reached) sources.push_back(copies.at(column));
  }
  all->columns = reached;
  return all;
}

}  // namespace deltaic::plan
