#include "plan/share_indexes.hpp"

namespace deltaic::plan {
namespace {

constexpr ColumnId kUnread = UINT32_MAX;

/// An input of a join that is a scan, perhaps under filters.
struct ScannedInput {
  Join* join;
  std::size_t side;
  /// From the input down to the scan.
  std::vector<Node*> nodes;
  store::ObjectPtr table;
  /// By the table's column: the plan's, or `kUnread`.
  Columns columns;
  /// These two name a column by its place in the table, so that those of different scans can be compared.
  std::vector<std::size_t> key;
  std::vector<Expr> conditions;

  bool is_like(const ScannedInput& other) const {
    const auto equals = [](const Expr& a, const Expr& b) { return a->Equals(*b); };
    return table->id == other.table->id && key == other.key &&
           std::ranges::is_permutation(conditions, other.conditions, equals);
  }
};

std::optional<ScannedInput> as_scanned_input(Join& join, std::size_t side, Node& top) {
  ScannedInput input{&join, side, {&top}};
  while (input.nodes.back()->as<Filter>() != nullptr)
    input.nodes.push_back(input.nodes.back()->inputs[0].get());
  const Node& bottom = *input.nodes.back();
  const auto* scan = bottom.as<Scan>();
  if (scan == nullptr) return std::nullopt;
  input.table = scan->table;
  input.columns.assign(input.table->definition->columns.size(), kUnread);
  for (std::size_t i = 0; i < scan->sources.size(); ++i) {
    const std::size_t source = scan->sources[i];
    if (source >= input.columns.size() || input.columns[source] != kUnread) return std::nullopt;
    input.columns[source] = bottom.columns[i];
  }
  for (const ColumnId column : side == 0 ? join.keys.left : join.keys.right)
    input.key.push_back(position_of(input.columns, column));
  for (const Node* node : input.nodes) {
    if (node == &bottom) break;
    for (const Expr& condition : node->as<Filter>()->conditions)
      input.conditions.push_back(resolve(*condition, input.columns));
  }
  return input;
}

/// Makes the input give just these of the table's columns, in this order.
void give_columns(Builder& build, ScannedInput& input, const std::set<std::size_t>& sources) {
  Columns given;
  for (const std::size_t source : sources) {
    const store::Column& column = input.table->definition->columns[source];
    if (input.columns[source] == kUnread) input.columns[source] = build.add_column(column.type, column.name);
    given.push_back(input.columns[source]);
  }
  for (Node* node : input.nodes) node->columns = united(given, node->columns);
  Node& bottom = *input.nodes.back();
  bottom.as<Scan>()->sources.clear();
  for (const ColumnId column : bottom.columns)
    bottom.as<Scan>()->sources.push_back(position_of(input.columns, column));
}

}  // namespace

void share_indexes(Builder& build) {
  std::vector<std::vector<ScannedInput>> groups;
  build.plan().for_each_node([&](NodePtr& node) {
    auto* join = node->as<Join>();
    if (join == nullptr || join->band) return;
    for (std::size_t side = 0; side < 2; ++side) {
      auto input = as_scanned_input(*join, side, *node->inputs[side]);
      if (!input) continue;
      const auto group =
          std::ranges::find_if(groups, [&](const auto& known) { return known[0].is_like(*input); });
      (group != groups.end() ? *group : groups.emplace_back()).push_back(std::move(*input));
    }
  });
  std::erase_if(groups, [](const auto& group) { return group.size() == 1; });
  for (std::size_t number = 0; number < groups.size(); ++number) {
    std::set<std::size_t> sources;
    for (const ScannedInput& input : groups[number]) {
      for (const ColumnId column : input.nodes[0]->columns)
        sources.insert(position_of(input.columns, column));
    }
    for (ScannedInput& input : groups[number]) {
      give_columns(build, input, sources);
      input.join->shared_index.at(input.side) = number + 1;
    }
  }
}

}  // namespace deltaic::plan
