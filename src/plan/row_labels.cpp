#include "plan/row_labels.hpp"

#include <duckdb/main/database.hpp>
#include <duckdb/planner/expression/bound_window_expression.hpp>

#include "zset/encoding.hpp"

namespace deltaic::plan {

bool only_labels_rows(const duckdb::LogicalWindow& window) {
  const auto& call = window.expressions[0]->Cast<duckdb::BoundWindowExpression>();
  return window.expressions.size() == 1 && call.GetAlias() == "limit_rownum" &&
         !call.GetQueryLocation().IsValid() && call.WindowEnd() == duckdb::WindowBoundary::CURRENT_ROW_ROWS &&
         call.Partitions().empty() && call.OrderBy().empty();
}

std::optional<ColumnId> labels_of(const Node& node) {
  const auto* window = node.as<RunningWindow>();
  return window != nullptr && window->only_labels ? std::optional(window->calls[0].result) : std::nullopt;
}

void filter_before_labels(NodePtr& node) {
  const auto* filter = node->as<Filter>();
  const auto labels = filter != nullptr ? labels_of(*node->inputs[0]) : std::nullopt;
  if (!labels || contains(columns_in(filter->conditions), *labels)) return;
  NodePtr window = std::move(node->inputs[0]);
  for (const Expr& condition : filter->conditions) Builder::filter(window->inputs[0], condition->Copy());
  node = std::move(window);
}

void label_by_hash(Builder& build, NodePtr& node) {
  const auto label = labels_of(*node);
  if (!label) return;
  auto& window = *node->as<RunningWindow>();
  NodePtr& rows = node->inputs[0];
  // Another DuckDB may hash otherwise. With its version in the plan, the view is then rebuilt.
  duckdb::vector<Expr> hashed;
  hashed.push_back(constant(duckdb::Value(duckdb::DuckDB::LibraryVersion())));
  for (const ColumnId column : Columns(rows->columns)) {
    hashed.push_back(build.ref(column));
    window.order.push_back({column});
    if (equal_means_identical(build.type(column))) continue;
    Expr text = build.cast(build.ref(column), duckdb::LogicalType::VARCHAR);
    window.order.push_back({build.compute(rows, build.call("hash", std::move(text)))});
  }
  const auto bits = [](std::uint64_t count) { return constant(duckdb::Value::UBIGINT(count)); };
  Expr high =
      build.call("<<", build.call(">>", build.call_with("hash", std::move(hashed)), bits(33)), bits(32));
  const ColumnId start = build.compute(rows, build.cast(std::move(high), duckdb::LogicalType::BIGINT));
  window.partition.push_back(start);

  const Columns wanted = node->columns;
  const ColumnId rank = build.copy_column(*label);
  window.calls[0] = {.name = "dense_rank", .method = Method::kDenseRank, .result = rank};
  window.only_labels = false;
  node->columns = united(without(wanted, {*label}), {start, rank});
  Extend sum{{*label}};
  sum.variants.emplace_back().push_back(build.call("+", build.ref(start), build.ref(rank)));
  Builder::reduce(node, std::move(sum), wanted);
}

}  // namespace deltaic::plan
