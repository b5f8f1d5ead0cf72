#include "plan/row_labels.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/function/function_binder.hpp>
#include <duckdb/planner/expression/bound_window_expression.hpp>

#include "base/hash.hpp"
#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

/// Of the bytes that the store keeps. DuckDB's own `hash` may change with its version.
void hash_rows(duckdb::DataChunk& rows, duckdb::ExpressionState&, duckdb::Vector& hashes) {
  RowEncoder encoder(exact_fields(rows.ColumnCount()));
  encoder.encode(rows);
  auto* values = duckdb::FlatVector::GetDataMutable<std::uint64_t>(hashes);
  for (std::size_t row = 0; row < rows.size(); ++row) values[row] = hash64(encoder.row(row));
}

Expr hash_of(const Builder& build, const Columns& columns) {
  duckdb::vector<duckdb::LogicalType> types;
  duckdb::vector<Expr> arguments;
  for (const ColumnId column : columns)
    types.push_back(arguments.emplace_back(build.ref(column))->GetReturnType());
  duckdb::ScalarFunction function("hash_of_row", types, duckdb::LogicalType::UBIGINT, hash_rows);
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  return duckdb::FunctionBinder(build.context()).BindScalarFunction(function, std::move(arguments));
}

}  // namespace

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
  for (const ColumnId column : rows->columns) window.order.push_back({column});
  const ColumnId hash = build.compute(rows, hash_of(build, rows->columns));
  // It tells apart the rows that only compare equal.
  window.order.push_back({hash});
  const auto bits = [](std::uint64_t count) { return constant(duckdb::Value::UBIGINT(count)); };
  Expr high = build.call("<<", build.call(">>", build.ref(hash), bits(33)), bits(32));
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
