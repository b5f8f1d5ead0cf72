#include "plan/stored_input.hpp"

#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include "store/catalog/column_types.hpp"

namespace deltaic::plan {
namespace {

bool only_filters_scan(const Node& node) {
  return node.as<Scan>() != nullptr || (node.as<Filter>() != nullptr && only_filters_scan(*node.inputs[0]));
}

}  // namespace

const Node* scan_under(const Node& node) {
  if (node.as<Scan>() != nullptr) return &node;
  const auto* extend = node.as<Extend>();
  const bool goes_row_by_row =
      node.as<Filter>() != nullptr || (extend != nullptr && extend->variants.size() == 1);
  return goes_row_by_row ? scan_under(*node.inputs[0]) : nullptr;
}

std::optional<std::size_t> stored_column(const Node& node, ColumnId column) {
  if (const auto* scan = node.as<Scan>()) {
    const std::size_t source = scan->sources[position_of(node.columns, column)];
    return source < scan->table->definition->columns.size() ? std::optional(source) : std::nullopt;
  }
  if (const auto* extend = node.as<Extend>(); extend != nullptr && contains(extend->targets, column)) {
    const auto narrow = as_widened_column(*extend->variants[0][position_of(extend->targets, column)]);
    return narrow ? stored_column(*node.inputs[0], *narrow) : std::nullopt;
  }
  return stored_column(*node.inputs[0], column);
}

std::optional<ColumnId> as_widened_column(const duckdb::Expression& expression) {
  if (!duckdb::BoundCastExpression::IsCast(expression)) return as_column(expression);
  const auto& operand =
      duckdb::BoundCastExpression::Child(expression.Cast<duckdb::BoundFunctionExpression>());
  return store::widens(operand.GetReturnType(), expression.GetReturnType()) ? as_column(operand)
                                                                            : std::nullopt;
}

Expr over_copies(const Builder& build, const duckdb::Expression& expression, const Copies& copies) {
  Expr copy = expression.Copy();
  duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
      copy, [&](const duckdb::Expression& column, Expr& owner) {
        owner = build.ref(copies.at(as_column(column).value()));
      });
  return copy;
}

NodePtr copy_stored_input(Builder& build, const Node& node, Copies& copies) {
  if (const auto* scan = node.as<Scan>()) {
    auto copy = std::make_unique<Node>(Node{*scan});
    for (const ColumnId column : node.columns) {
      if (!copies.contains(column)) copies[column] = build.copy_column(column);
      copy->columns.push_back(copies[column]);
    }
    return copy;
  }
  NodePtr copy = copy_stored_input(build, *node.inputs[0], copies);
  if (const auto* extend = node.as<Extend>()) {
    for (std::size_t i = 0; i < extend->targets.size(); ++i)
      copies[extend->targets[i]] = build.compute(copy, over_copies(build, *extend->variants[0][i], copies));
    return copy;
  }
  for (const Expr& condition : node.as<Filter>()->conditions)
    Builder::filter(copy, over_copies(build, *condition, copies));
  return copy;
}

void copy_shared_scans(Builder& build) {
  build.plan().for_each_node([&](NodePtr& node) {
    const auto* shared = node->as<Shared>();
    if (shared == nullptr || !only_filters_scan(*shared->plan->root)) return;
    Copies copies;
    for (std::size_t i = 0; i < shared->sources.size(); ++i) copies[shared->sources[i]] = node->columns[i];
    if (copies.size() == shared->sources.size()) node = copy_stored_input(build, *shared->plan->root, copies);
  });
}

}  // namespace deltaic::plan
