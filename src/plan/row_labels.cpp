#include "plan/row_labels.hpp"

#include <duckdb/main/database.hpp>
#include <duckdb/planner/expression/bound_window_expression.hpp>

namespace deltaic::plan {

bool only_labels_rows(const duckdb::LogicalWindow& window) {
  const auto& call = window.expressions[0]->Cast<duckdb::BoundWindowExpression>();
  return window.expressions.size() == 1 && call.GetAlias() == "limit_rownum" &&
         !call.GetQueryLocation().IsValid() && call.WindowEnd() == duckdb::WindowBoundary::CURRENT_ROW_ROWS &&
         call.Partitions().empty() && call.OrderBy().empty();
}

void label_by_hash(Builder& build, NodePtr& node) {
  auto* window = node->as<RunningWindow>();
  if (window == nullptr || !window->only_labels) return;
  // Another DuckDB may hash otherwise. With its version in the plan, the view is then rebuilt.
  duckdb::vector<Expr> hashed;
  hashed.push_back(constant(duckdb::Value(duckdb::DuckDB::LibraryVersion())));
  for (const ColumnId column : node->inputs[0]->columns) hashed.push_back(build.ref(column));
  const auto bits = [](std::uint64_t count) { return constant(duckdb::Value::UBIGINT(count)); };
  Expr high =
      build.call("<<", build.call(">>", build.call_with("hash", std::move(hashed)), bits(33)), bits(32));
  const ColumnId start =
      build.compute(node->inputs[0], build.cast(std::move(high), duckdb::LogicalType::BIGINT));
  window->partition.push_back(start);

  const Columns wanted = node->columns;
  const ColumnId label = window->calls[0].result;
  const ColumnId number = window->calls[0].result = build.copy_column(label);
  node->columns = united(without(wanted, {label}), {start, number});
  Extend sum{{label}};
  sum.variants.emplace_back().push_back(build.call("+", build.ref(start), build.ref(number)));
  Builder::reduce(node, std::move(sum), wanted);
}

}  // namespace deltaic::plan
