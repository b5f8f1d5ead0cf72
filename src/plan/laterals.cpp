#include "plan/laterals.hpp"

#include <duckdb/planner/operator/logical_join.hpp>
#include <duckdb/planner/operator/logical_materialized_cte.hpp>

#include "plan/inner_joins.hpp"
#include "plan/row_labels.hpp"

namespace deltaic::plan {
namespace {

using duckdb::LogicalOperator;
using enum duckdb::LogicalOperatorType;

/// What gives the operator's rows, below those that only pass them on.
const LogicalOperator& origin_of(const LogicalOperator& op) {
  const bool passes =
      op.type == LOGICAL_PROJECTION || op.type == LOGICAL_FILTER || op.type == LOGICAL_MATERIALIZED_CTE;
  return passes ? origin_of(*op.children.back()) : op;
}

bool joins_inner(const LogicalOperator& op) {
  return op.type == LOGICAL_COMPARISON_JOIN &&
         op.Cast<duckdb::LogicalJoin>().join_type == duckdb::JoinType::INNER;
}

/// Whether a function of each row gives the operator's rows, or those of a side of its inner joins.
bool comes_from_function(const LogicalOperator& op) {
  const LogicalOperator& origin = origin_of(op);
  if (joins_inner(origin) || origin.type == LOGICAL_CROSS_PRODUCT)
    return std::ranges::any_of(origin.children, [](const auto& side) { return comes_from_function(*side); });
  return origin.type == LOGICAL_UNNEST || (origin.type == LOGICAL_GET && !origin.children.empty());
}

bool is_lateral_join(const LogicalOperator& op) {
  return joins_inner(op) && comes_from_function(*op.children[1]);
}

/// The place of the rows that a function of each row reads, below filters, computed columns and inner joins.
/// Adds the nodes on the way there.
NodePtr* find_arguments(NodePtr& node, std::vector<Node*>& steps, bool is_below_function = false) {
  const bool is_function = node->as<Lateral>() != nullptr || node->as<Unnest>() != nullptr;
  if (!is_function && node->as<Filter>() == nullptr && node->as<Extend>() == nullptr && !is_inner_join(*node))
    return is_below_function ? &node : nullptr;
  steps.push_back(node.get());
  for (NodePtr& input : node->inputs) {
    if (NodePtr* found = find_arguments(input, steps, is_below_function || is_function)) return found;
  }
  steps.pop_back();
  return nullptr;
}

const Node& below_filters(const Node& node) {
  return node.as<Filter>() != nullptr ? below_filters(*node.inputs[0]) : node;
}

/// For each column of a node that only drops repeats, the one of its input that it shows. Else nothing.
std::map<ColumnId, ColumnId> columns_shown(const Node& node) {
  std::map<ColumnId, ColumnId> shown;
  const auto* aggregate = node.as<Aggregate>();
  if (aggregate == nullptr && node.as<Distinct>() == nullptr) return {};
  for (const ColumnId column : node.columns) shown[column] = column;
  for (const Call& call : aggregate != nullptr ? aggregate->calls : std::span<const Call>()) {
    if (call.name != "any") return {};
    shown[call.result] = call.arguments[0];
  }
  return shown;
}

/// Whether the filters above the node's origin read no other columns.
bool filters_only(const Node& node, const Columns& columns) {
  const auto* filter = node.as<Filter>();
  return filter == nullptr ||
         (contains_all(columns, columns_in(filter->conditions)) && filters_only(*node.inputs[0], columns));
}

/// The two sides of such a join: the outer rows, and the steps that lead from their distinct values to the
/// results.
struct LateralJoin {
  std::vector<Node*> steps;
  NodePtr* values = nullptr;
  /// The readers of the outer rows, below the join and below the values.
  const Node* outer = nullptr;
  const Node* again = nullptr;
  /// For each column of the values, that of `again` which it shows.
  std::map<ColumnId, ColumnId> shown;
  /// The join's conditions beyond its keys.
  std::vector<Expr> conditions;

  ColumnId in_outer(ColumnId column) const { return outer->columns[position_of(again->columns, column)]; }
};

std::optional<LateralJoin> as_lateral_join(Node& node) {
  if (!is_inner_join(node)) return std::nullopt;
  LateralJoin join{.outer = &below_filters(*node.inputs[0])};
  if (join.outer->as<Shared>() == nullptr) return std::nullopt;
  join.values = find_arguments(node.inputs[1], join.steps);
  if (join.values == nullptr) return std::nullopt;
  const Node& values = **join.values;
  join.shown = columns_shown(values);
  if (join.shown.empty()) return std::nullopt;
  join.again = &below_filters(*values.inputs[0]);
  const auto* rows = join.outer->as<Shared>();
  const auto* same = join.again->as<Shared>();
  if (same == nullptr || rows->plan != same->plan || rows->sources != same->sources) return std::nullopt;

  Columns matched;
  for (const Expr& condition : node.as<Join>()->conditions) {
    const auto test = as_comparison_across(*condition, join.outer->columns, values.columns);
    const auto key = test ? as_column(*test->right) : std::nullopt;
    if (key && test->is_equality() && as_column(*test->left) == join.in_outer(join.shown.at(*key))) {
      matched.push_back(join.shown.at(*key));
      if (test->type == duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM) continue;
    }
    join.conditions.push_back(condition->Copy());
  }
  Columns read;
  for (const auto& [column, source] : join.shown) read.push_back(source);
  const auto is_label = [&](ColumnId column) {
    return rows->sources[position_of(join.again->columns, column)] == labels_of(*rows->plan->root);
  };
  const bool meets_own_values = contains_all(matched, read) || std::ranges::any_of(matched, is_label);
  return meets_own_values && filters_only(*values.inputs[0], read) ? std::optional(std::move(join))
                                                                   : std::nullopt;
}

/// Gives the outer rows the columns of their values, and the filters on those.
void stand_in_for_values(Builder& build, NodePtr& rows, const LateralJoin& join) {
  std::map<ColumnId, ColumnId> sources = join.shown;
  for (const auto& [column, source] : join.shown) sources[source] = source;
  Extend copies{{}, std::vector<std::vector<Expr>>(1)};
  for (const auto& [column, source] : sources) {
    if (contains(rows->columns, column)) continue;
    copies.targets.push_back(column);
    copies.variants[0].push_back(build.ref(join.in_outer(source)));
  }
  const Columns added = copies.targets;
  Builder::stack(rows, std::move(copies), added);
  for (const Node* at = (*join.values)->inputs[0].get(); at != join.again; at = at->inputs[0].get()) {
    for (const Expr& condition : at->as<Filter>()->conditions) Builder::filter(rows, condition->Copy());
  }
}

/// Labels serve only to match the rows of two readers.
void drop_needless_labels(const Plan& plan, SharedPlan& shared) {
  const auto labels = labels_of(*shared.root);
  std::size_t readers = 0;
  plan.for_each_node([&](const Node& node) {
    if (const auto* reader = node.as<Shared>(); reader != nullptr && reader->plan.get() == &shared) ++readers;
  });
  if (!labels || readers > 1) return;
  Extend none{{*labels}};
  none.variants.emplace_back().push_back(constant(duckdb::Value::BIGINT(0)));
  shared.root->operation = std::move(none);
}

}  // namespace

void share_outer_rows(LogicalOperator& root) {
  for (const auto& child : root.children) share_outer_rows(*child);
  if (root.type != LOGICAL_MATERIALIZED_CTE) return;
  auto& cte = root.Cast<duckdb::LogicalMaterializedCTE>();
  const std::string& name = cte.ctename.GetIdentifierName();
  if (name.starts_with("__duckdb_delim") && !name.starts_with("__duckdb_delim_dedup") &&
      is_lateral_join(origin_of(cte)))
    cte.materialize = duckdb::CTEMaterialize::CTE_MATERIALIZE_ALWAYS;
}

void apply_to_outer_rows(Builder& build, NodePtr& node) {
  auto join = as_lateral_join(*node);
  if (!join) return;
  NodePtr rows = std::move(node->inputs[0]);
  for (Node* step : join->steps) step->columns = united(rows->columns, step->columns);
  stand_in_for_values(build, rows, *join);
  *join->values = std::move(rows);
  node = std::move(node->inputs[1]);
  for (Expr& condition : join->conditions) Builder::filter(node, std::move(condition));
  drop_needless_labels(build.plan(), *join->outer->as<Shared>()->plan);
}

}  // namespace deltaic::plan
