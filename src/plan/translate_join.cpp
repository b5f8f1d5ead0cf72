#include <duckdb/planner/expression_iterator.hpp>

#include "base/check.hpp"
#include "plan/lower_join.hpp"
#include "plan/properties.hpp"
#include "plan/single_row.hpp"
#include "plan/translator.hpp"

namespace deltaic::plan {
namespace {

using duckdb::ExpressionType;
using duckdb::JoinType;

JoinKind kind_of(JoinType type) {
  switch (type) {
    case JoinType::INNER:
      return JoinKind::kInner;
    case JoinType::LEFT:
    case JoinType::RIGHT:
      return JoinKind::kLeft;
    case JoinType::OUTER:
      return JoinKind::kFull;
    case JoinType::SEMI:
    case JoinType::RIGHT_SEMI:
      return JoinKind::kSemi;
    case JoinType::ANTI:
    case JoinType::RIGHT_ANTI:
      return JoinKind::kAnti;
    case JoinType::MARK:
      return JoinKind::kMark;
    case JoinType::SINGLE:
      return JoinKind::kSingle;
    default:
      fail_internally("a join has no type");
  }
}

bool can_be_unknown(const Expr& condition) {
  return condition->GetExpressionType() != ExpressionType::COMPARE_NOT_DISTINCT_FROM &&
         condition->GetExpressionType() != ExpressionType::COMPARE_DISTINCT_FROM &&
         condition->GetExpressionType() != ExpressionType::VALUE_CONSTANT;
}

Columns projected(const Columns& columns, const duckdb::vector<duckdb::ProjectionIndex>& map) {
  if (map.empty()) return columns;
  Columns result;
  for (const auto index : map) result.push_back(columns[index]);
  return result;
}

}  // namespace

std::vector<Expr> Translator::join_conditions(duckdb::LogicalJoin& op, const Relation& left,
                                              const Relation& right) {
  std::vector<Expr> conditions;
  const auto add = [&](const duckdb::Expression& condition) {
    split_conjunction(rebind(condition, left, &right), conditions);
  };
  if (op.type == duckdb::LogicalOperatorType::LOGICAL_ANY_JOIN) {
    add(*op.Cast<duckdb::LogicalAnyJoin>().condition);
    return conditions;
  }
  for (const auto& condition : op.Cast<duckdb::LogicalComparisonJoin>().conditions) {
    if (condition.IsComparison()) {
      conditions.push_back(compare(condition.GetComparisonType(), rebind(condition.GetLHS(), left),
                                   rebind(condition.GetRHS(), right)));
    } else {
      add(condition.GetJoinExpression());
    }
  }
  return conditions;
}

Relation Translator::join(duckdb::LogicalJoin& op) {
  Relation left = translate(op.children[0]);
  Relation right = translate(op.children[1]);
  std::vector<Expr> conditions = join_conditions(op, left, right);
  const JoinKind kind = kind_of(op.join_type);
  const bool mirrored = op.join_type == JoinType::RIGHT || op.join_type == JoinType::RIGHT_SEMI ||
                        op.join_type == JoinType::RIGHT_ANTI;

  Columns columns = projected(left.columns, op.left_projection_map);
  const Columns right_columns = projected(right.columns, op.right_projection_map);
  if (kind == JoinKind::kMark) {
    columns.push_back(mark_join(left.node, std::move(right.node), std::move(conditions)));
    return {std::move(left.node), columns, order_shows_ ? left.order : Order{}};
  }
  if (kind != JoinKind::kSemi && kind != JoinKind::kAnti) {
    columns.insert(columns.end(), right_columns.begin(), right_columns.end());
  } else if (mirrored) {
    columns = right_columns;
  }
  if (mirrored) std::swap(left, right);
  if (can_rebuild_ && kind == JoinKind::kInner && op.type != duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN &&
      is_unique_on(*right.node, {})) {
    for (Expr& condition : conditions) compare_with_single_row(build_, left.node, right.node, condition);
  }
  NodePtr node = Builder::join(kind, std::move(left.node), std::move(right.node), std::move(conditions));
  if (op.type == duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN) {
    lower_asof_join(build_, *node);
    if (has_row_order_) node->as<AsofJoin>()->ties = right.order;
  }
  if (kind != JoinKind::kSemi && kind != JoinKind::kAnti)
    left.order.insert(left.order.end(), right.order.begin(), right.order.end());
  return {std::move(node), columns, order_shows_ ? left.order : Order{}};
}

/// SQL's mark is true if some right row meets the conditions, else NULL if they are unknown for some row,
/// else false. Our mark join knows only true and false, so the middle case is a second question.
ColumnId Translator::mark_join(NodePtr& left, NodePtr right, std::vector<Expr> conditions) {
  const ColumnId found = build_.add_column(duckdb::LogicalType::BOOLEAN);
  if (std::ranges::none_of(conditions, can_be_unknown)) {
    left = Builder::join(JoinKind::kMark, std::move(left), std::move(right), std::move(conditions), found);
    return found;
  }
  const Columns originals = right->columns;
  Columns copies = originals;
  NodePtr again = build_.fork(right, copies);
  std::vector<Expr> repeated;
  for (const Expr& condition : conditions) {
    duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
        repeated.emplace_back(condition->Copy()), [&](const duckdb::Expression& column, Expr& owner) {
          const ColumnId id = *as_column(column);
          if (contains(originals, id)) owner = build_.ref(copies[position_of(originals, id)]);
        });
  }
  left = Builder::join(JoinKind::kMark, std::move(left), std::move(right), std::move(conditions), found);
  Expr unknown = unknown_if_null(left, std::move(again), std::move(repeated));
  return build_.compute(left, either(build_.ref(found), both(std::move(unknown), build_.null(found))));
}

/// Joins `left` to what it needs, and returns whether the conditions are unknown for some right row.
Expr Translator::unknown_if_null(NodePtr& left, NodePtr right, std::vector<Expr> conditions) {
  const auto certain = std::ranges::stable_partition(conditions, can_be_unknown);
  const auto across = [&](const Expr& condition) {
    return as_comparison_across(*condition, left->columns, right->columns);
  };
  const bool only_null_makes_unknown = certain.begin() == conditions.begin() + 1 && across(conditions[0]) &&
                                       !across(conditions[0])->left->GetReturnType().IsNested() &&
                                       std::ranges::all_of(certain, [&](const Expr& condition) {
                                         return across(condition) && across(condition)->is_equality();
                                       });

  if (!only_null_makes_unknown) {
    Expr uncertain;
    for (auto it = conditions.begin(); it != certain.begin(); ++it)
      uncertain = both(std::move(uncertain), std::move(*it));
    conditions.erase(conditions.begin(), certain.begin());
    conditions.push_back(is_null(std::move(uncertain)));
    const ColumnId mark = build_.add_column(duckdb::LogicalType::BOOLEAN);
    left = Builder::join(JoinKind::kMark, std::move(left), std::move(right), std::move(conditions), mark);
    return build_.ref(mark);
  }

  // With one comparison it is enough to know, for each key, whether there are right rows and one is NULL.
  std::vector<Comparison> comparisons;
  for (const Expr& condition : conditions) comparisons.push_back(*across(condition));
  Columns keys;
  for (std::size_t i = 1; i < comparisons.size(); ++i)
    keys.push_back(build_.compute(right, comparisons[i].right->Copy()));
  const ColumnId has_null = build_.add_column(duckdb::LogicalType::BOOLEAN);
  std::vector<Call> calls;
  calls.push_back({.name = "bool_or",
                   .linear = Linear::kBoolOr,
                   .arguments = {build_.compute(right, is_null(comparisons[0].right->Copy()))},
                   .result = has_null});
  build_.group(right, keys, std::move(calls), false);
  std::vector<Expr> same_key;
  for (std::size_t i = 1; i < comparisons.size(); ++i) {
    same_key.push_back(compare(comparisons[i].type, comparisons[i].left->Copy(), build_.ref(keys[i - 1])));
  }
  left = Builder::join(JoinKind::kLeft, std::move(left), std::move(right), std::move(same_key));
  return both(is_not_null(build_.ref(has_null)),
              either(build_.ref(has_null), is_null(comparisons[0].left->Copy())));
}

}  // namespace deltaic::plan
