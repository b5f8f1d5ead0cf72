#include "plan/single_row.hpp"

#include <duckdb/planner/expression_iterator.hpp>

#include "plan/lift_expression.hpp"

namespace deltaic::plan {

void compare_with_single_row(Builder& build, NodePtr& rows, NodePtr& single, Expr& condition) {
  if (as_comparison(*condition) || needs_lifting(*condition)) return;
  const std::function<void(Expr&)> visit = [&](Expr& part) {
    const Columns read = columns_in(*part);
    if (only(read, single->columns).empty()) return;
    // What can fail must stay where a CASE may guard it.
    const bool is_test = part->GetReturnType() == duckdb::LogicalType::BOOLEAN && !part->CanThrow();
    if (is_test && contains_all(single->columns, read)) {
      part = build.ref(build.compute(single, std::move(part)));
      return;
    }
    const auto test = as_comparison_across(*part, rows->columns, single->columns);
    if (!is_test || !test || !test->is_inequality() || test->left->GetReturnType().IsNested())
      return duckdb::ExpressionIterator::EnumerateChildren(*part, visit);
    const ColumnId value = build.compute(rows, test->left->Copy());
    Columns bound{build.compute(single, test->right->Copy())};
    const ColumnId has_no_bound = build.compute(single, is_null(build.ref(bound[0])));
    NodePtr threshold = build.fork(single, bound);
    std::vector<Expr> conditions;
    conditions.push_back(compare(test->type, build.ref(value), build.ref(bound[0])));
    const ColumnId passes = build.add_column(duckdb::LogicalType::BOOLEAN);
    rows =
        Builder::join(JoinKind::kMark, std::move(rows), std::move(threshold), std::move(conditions), passes);
    part = choose(either(is_null(build.ref(value)), build.ref(has_no_bound)), build.null(passes),
                  build.ref(passes));
  };
  visit(condition);
}

}  // namespace deltaic::plan
