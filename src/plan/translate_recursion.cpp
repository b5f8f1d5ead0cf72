// Recursive CTEs. DuckDB runs the recursive term on one level at a time. We run it on all levels at once, and
// keep them apart by a further key.

#include <duckdb/planner/operator/logical_aggregate.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>
#include <duckdb/planner/operator/logical_cteref.hpp>
#include <duckdb/planner/operator/logical_limit.hpp>
#include <duckdb/planner/operator/logical_recursive_cte.hpp>

#include "plan/recursion_end.hpp"
#include "plan/statistics.hpp"
#include "plan/translator.hpp"
#include "sql/binding.hpp"

namespace deltaic::plan {
namespace {

using duckdb::JoinType;
using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

/// Looks for what would give rows of no level, or of several.
class LevelCheck {
 public:
  using Refusal = std::function<std::optional<std::string>(LogicalOperator&)>;

  LevelCheck(duckdb::TableIndex cte, Refusal why_recomputed)
      : ctes_{cte.index}, why_recomputed_(std::move(why_recomputed)) {}

  bool has_levels(LogicalOperator& op) {
    if (op.type == LogicalOperatorType::LOGICAL_CTE_REF)
      return ctes_.contains(op.Cast<duckdb::LogicalCTERef>().cte_index.index);
    if (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE) {
      if (has_levels(*op.children[0])) ctes_.insert(op.Cast<duckdb::LogicalCTE>().table_index.index);
      return has_levels(*op.children[1]);
    }
    std::vector<bool> inputs;
    for (const auto& child : op.children) inputs.push_back(has_levels(*child));
    if (std::count(inputs.begin(), inputs.end(), true) == 0) return false;
    if (!obstacle) obstacle = why_recomputed_(op);
    if (!obstacle) obstacle = obstacle_in(op, inputs);
    return true;
  }

  std::optional<std::string> obstacle;

 private:
  static std::optional<std::string> obstacle_in(LogicalOperator& op, const std::vector<bool>& inputs) {
    using enum LogicalOperatorType;
    switch (op.type) {
      case LOGICAL_AGGREGATE_AND_GROUP_BY: {
        const auto& aggregate = op.Cast<duckdb::LogicalAggregate>();
        const auto is_total = [](const auto& set) { return set.empty(); };
        if (!aggregate.groups.empty() && std::ranges::none_of(aggregate.grouping_sets, is_total)) break;
        return "it aggregates its own rows without a key";
      }
      case LOGICAL_UNION:
      case LOGICAL_INTERSECT:
      case LOGICAL_EXCEPT:
        if (std::count(inputs.begin(), inputs.end(), false) == 0) break;
        return "a branch of its recursive term does not read it";
      case LOGICAL_COMPARISON_JOIN:
      case LOGICAL_ANY_JOIN:
      case LOGICAL_ASOF_JOIN:
        if (joins_by_level(op.Cast<duckdb::LogicalJoin>(), inputs[0], inputs[1])) break;
        return "a join keeps or tests other rows by whether it has a match for them";
      case LOGICAL_CROSS_PRODUCT:
      case LOGICAL_DISTINCT:
      case LOGICAL_EXPRESSION_GET:
      case LOGICAL_FILTER:
      case LOGICAL_GET:
      case LOGICAL_LIMIT:
      case LOGICAL_ORDER_BY:
      case LOGICAL_PROJECTION:
      case LOGICAL_UNNEST:
      case LOGICAL_WINDOW:
        break;
      default:
        return "it is read through " + op.GetName();
    }
    return std::nullopt;
  }

  static bool joins_by_level(duckdb::LogicalJoin& join, bool left, bool right) {
    if (join.type == LogicalOperatorType::LOGICAL_ASOF_JOIN) return left;
    const auto is_key = [](const duckdb::JoinCondition& condition) {
      return condition.IsComparison() && Comparison{condition.GetComparisonType()}.is_equality();
    };
    const bool has_only_keys =
        join.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN &&
        std::ranges::all_of(join.Cast<duckdb::LogicalComparisonJoin>().conditions, is_key);
    switch (join.join_type) {
      case JoinType::INNER:
        return true;
      case JoinType::OUTER:
        return false;
      case JoinType::SEMI:
        return left || has_only_keys;
      case JoinType::RIGHT:
      case JoinType::RIGHT_SEMI:
      case JoinType::RIGHT_ANTI:
        return right;
      default:
        return left;
    }
  }

  std::set<duckdb::idx_t> ctes_;
  Refusal why_recomputed_;
};

/// Takes the level from each `Level` of one recursion up through the nodes that read it.
class LevelCarrier {
 public:
  LevelCarrier(Builder& build, std::size_t number) : build_(build), number_(number) {}

  /// The node's column for it, if its rows have one.
  std::optional<ColumnId> carry(Node& node) {
    std::vector<std::optional<ColumnId>> inputs;
    for (NodePtr& input : node.inputs) inputs.push_back(carry(*input));
    const auto has_one = [](const std::optional<ColumnId>& level) { return level.has_value(); };
    if (!inputs.empty() && std::ranges::none_of(inputs, has_one)) return std::nullopt;
    const auto level =
        std::visit([&](auto& operation) { return through(operation, node, inputs); }, node.operation);
    if (level) node.columns = united(node.columns, {*level});
    return level;
  }

  std::vector<Level*> readers;

 private:
  using Levels = std::vector<std::optional<ColumnId>>;

  template <class Other>
  static std::optional<ColumnId> through(Other& operation, Node&, const Levels& inputs) {
    if (inputs.empty()) return std::nullopt;
    if constexpr (requires { operation.partition; }) operation.partition.push_back(inputs[0].value());
    if constexpr (std::is_same_v<Other, Aggregate> || std::is_same_v<Other, Distinct>)
      operation.keys.push_back(inputs[0].value());
    return inputs[0];
  }

  std::optional<ColumnId> through(Level& level, Node&, const Levels&) {
    if (level.number != number_) return std::nullopt;
    return readers.emplace_back(&level)->columns.back();
  }

  std::optional<ColumnId> through(Shared& shared, Node&, const Levels&) {
    const auto [known, is_new] = shared_.try_emplace(shared.plan.get());
    if (is_new) known->second = carry(*shared.plan->root);
    const std::optional<ColumnId> level = known->second;
    if (!level) return std::nullopt;
    shared.sources.push_back(*level);
    return build_.copy_column(*level);
  }

  std::optional<ColumnId> through(Union& branches, Node&, const Levels& inputs) {
    if (inputs.empty()) return std::nullopt;
    for (std::size_t i = 0; i < inputs.size(); ++i) branches.sources[i].push_back(inputs[i].value());
    return build_.copy_column(inputs[0].value());
  }

  static std::optional<ColumnId> through(AsofJoin& join, Node&, const Levels& inputs) {
    if (inputs[1]) {
      join.keys.left.push_back(inputs[0].value());
      join.keys.right.push_back(inputs[1].value());
    }
    return inputs[0];
  }

  std::optional<ColumnId> through(Join& join, Node& node, const Levels& inputs) {
    if (!inputs[1]) return inputs[0];
    const ColumnId right = inputs[1].value();
    if (inputs[0]) {
      join.conditions.push_back(
          compare(duckdb::ExpressionType::COMPARE_EQUAL, build_.ref(inputs[0].value()), build_.ref(right)));
      return inputs[0];
    }
    if (join.kind == JoinKind::kSemi) make_inner(join, node, right);
    return right;
  }

  /// A left row comes once for each level that has its key.
  void make_inner(Join& join, Node& node, ColumnId level) {
    Columns keys;
    for (const Expr& condition : join.conditions)
      keys.push_back(build_.compute(node.inputs[1], as_comparison(*condition).value().right->Copy()));
    keys.push_back(level);
    build_.group(node.inputs[1], keys, {}, false);
    for (std::size_t i = 0; i < join.conditions.size(); ++i) {
      const Comparison key = as_comparison(*join.conditions[i]).value();
      join.conditions[i] = compare(key.type, key.left->Copy(), build_.ref(keys[i]));
    }
    join.kind = JoinKind::kInner;
  }

  Builder& build_;
  std::size_t number_;
  std::map<const SharedPlan*, std::optional<ColumnId>> shared_;
};

bool reads_anything(const LogicalOperator& op, duckdb::TableIndex own) {
  return (op.type == LogicalOperatorType::LOGICAL_GET && sql::scanned_table(op.Cast<duckdb::LogicalGet>())) ||
         (op.type == LogicalOperatorType::LOGICAL_CTE_REF &&
          op.Cast<duckdb::LogicalCTERef>().cte_index != own) ||
         std::ranges::any_of(op.children, [&](const auto& child) { return reads_anything(*child, own); });
}

bool sorts_anything(const LogicalOperator& op) {
  return op.type == LogicalOperatorType::LOGICAL_ORDER_BY ||
         std::ranges::any_of(op.children, [](const auto& child) { return sorts_anything(*child); });
}

}  // namespace

bool Translator::limits_finite_recursion(LogicalOperator& op) const {
  if (op.type != LogicalOperatorType::LOGICAL_LIMIT || !is_constant(op.Cast<duckdb::LogicalLimit>()))
    return false;
  LogicalOperator* below = op.children[0].get();
  while (below->type == LogicalOperatorType::LOGICAL_PROJECTION ||
         below->type == LogicalOperatorType::LOGICAL_FILTER) {
    if (why_varying(*below)) return false;
    below = below->children[0].get();
  }
  if (below->type != LogicalOperatorType::LOGICAL_RECURSIVE_CTE) return false;
  auto& cte = below->Cast<duckdb::LogicalRecursiveCTE>();
  return can_rebuild_ && is_sure_to_end(cte) && !why_not_by_level(cte);
}

std::optional<std::string> Translator::why_not_by_level(duckdb::LogicalRecursiveCTE& cte) const {
  const std::string start = "the CTE " + cte.ctename + " is recursive";
  // A constant one is computed once. A view that cannot be rebuilt may have the state for that.
  if (!is_plain_view_ || ((!can_rebuild_ || has_row_order_) && !reads_anything(cte, cte.table_index)))
    return start;
  if (has_row_order_ && (order_shows_ || sorts_anything(cte)))
    return start + ", and the order of its rows shows, which in a job is that of a plain run";
  if (!cte.key_targets.empty()) return start + ", and USING KEY replaces its rows from level to level";
  if (cte.ref_recurring) return start + ", and reads all its earlier levels through recurring";
  LevelCheck check(cte.table_index, [&](LogicalOperator& op) {
    const auto varying = why_varying(op);
    return varying ? varying : why_recomputed(op);
  });
  if (!check.has_levels(*cte.children[1])) return start + ", but reads none of its rows";
  return check.obstacle ? std::optional(start + ", and " + *check.obstacle) : std::nullopt;
}

Relation Translator::recursion(duckdb::LogicalRecursiveCTE& cte) {
  Recursion recursion{cte.ctename.GetIdentifierName(), levels_.size() + 1, !cte.union_all,
                      add_columns(cte.types)};
  const Columns rows = recursion.columns;
  recursion.columns.push_back(build_.add_column(duckdb::LogicalType::INTEGER, "level"));
  levels_[cte.table_index.index] = {recursion.number, recursion.columns};

  Relation first = translate(cte.children[0]);
  first.columns.push_back(build_.compute(first.node, constant(duckdb::Value::INTEGER(0))));
  Relation next = translate(cte.children[1]);
  LevelCarrier carrier(build_, recursion.number);
  const ColumnId level = carrier.carry(*next.node).value();
  next.columns.push_back(
      build_.compute(next.node, build_.call("+", build_.ref(level), constant(duckdb::Value::INTEGER(1)))));
  recursion.sources = {first.columns, next.columns};
  if (carrier.readers.size() == 1) recursion.steering = find_steering(build_.plan(), recursion, *next.node);

  // DuckDB gives one level after the other.
  const Order order = order_shows_ ? Order{{recursion.columns.back()}} : Order{};
  auto node = std::make_unique<Node>(Node{std::move(recursion), {}, united(rows, columns_of(order))});
  node->inputs.push_back(std::move(first.node));
  node->inputs.push_back(std::move(next.node));
  const double guess = estimate(*node, 0).table_rows;
  for (Level* reader : carrier.readers) reader->rows = guess > 1 ? guess : 0;
  return {std::move(node), rows, order};
}

Relation Translator::read_level(const Level& defined) {
  const Columns columns = build_.copy_columns(defined.columns);
  return {std::make_unique<Node>(Node{Level{defined.number, columns}, {}, columns}),
          {columns.begin(), columns.end() - 1}};
}

}  // namespace deltaic::plan
