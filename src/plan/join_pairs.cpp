#include "plan/join_pairs.hpp"

#include <duckdb/planner/expression_iterator.hpp>

#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

ColumnId always_true(Builder& build, NodePtr& rows) {
  return build.compute(rows, constant(duckdb::Value::BOOLEAN(true)));
}

Expr is_same(const Builder& build, ColumnId first, ColumnId second) {
  return compare(duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM, build.ref(first), build.ref(second));
}

struct SideValues {
  NodePtr node;
  /// These hold just between a row of the side and its values.
  std::vector<Expr> same;
};

/// The distinct values of one side that the conditions read. They read those from then on.
SideValues distinct_values(Builder& build, NodePtr& side, std::vector<Expr>& conditions) {
  Columns own = only(side->columns, columns_in(conditions));
  // A month equals 30 days, but a condition can tell them apart.
  for (const ColumnId column : Columns(own)) {
    if (!equal_means_identical(build.type(column)))
      own.push_back(build.compute(side, build.cast(build.ref(column), duckdb::LogicalType::VARCHAR)));
  }
  if (own.empty()) own.push_back(always_true(build, side));
  Columns copies = own;
  SideValues values{build.fork(side, copies), {}};
  build.group(values.node, copies, {}, false);
  for (std::size_t i = 0; i < own.size(); ++i) values.same.push_back(is_same(build, own[i], copies[i]));
  for (Expr& condition : conditions) {
    duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
        condition, [&](const duckdb::Expression& part, Expr& owner) {
          const ColumnId column = as_column(part).value();
          if (contains(own, column)) owner = build.ref(copies[position_of(own, column)]);
        });
  }
  return values;
}

}  // namespace

NodePtr& separate_pairs(Builder& build, NodePtr& join) {
  Join whole = std::move(*join->as<Join>());
  NodePtr left = std::move(join->inputs[0]);
  NodePtr right = std::move(join->inputs[1]);
  SideValues lefts = distinct_values(build, left, whole.conditions);
  if (whole.kind != JoinKind::kFull) {
    NodePtr pairs =
        Builder::join(JoinKind::kInner, std::move(lefts.node), std::move(right), std::move(whole.conditions));
    join = Builder::join(whole.kind, std::move(left), std::move(pairs), std::move(lefts.same), whole.mark);
    return join->inputs[1];
  }
  // The right rows without a pair stay too, so they join last.
  SideValues rights = distinct_values(build, right, whole.conditions);
  NodePtr pairs = Builder::join(JoinKind::kInner, std::move(lefts.node), std::move(rights.node),
                                std::move(whole.conditions));
  const ColumnId is_pair = always_true(build, pairs);
  const ColumnId is_row = always_true(build, right);
  rights.same.push_back(is_same(build, is_pair, is_row));
  NodePtr& inner = pairs->inputs[0];
  left = Builder::join(JoinKind::kLeft, std::move(left), std::move(pairs), std::move(lefts.same));
  join = Builder::join(JoinKind::kFull, std::move(left), std::move(right), std::move(rights.same));
  return inner;
}

}  // namespace deltaic::plan
