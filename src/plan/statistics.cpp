#include "plan/statistics.hpp"

#include <duckdb/common/types/hyperloglog.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "store/rows/table_scan.hpp"

namespace deltaic::plan {
namespace {

double selectivity(const duckdb::Expression& condition) {
  switch (condition.GetExpressionType()) {
    case duckdb::ExpressionType::COMPARE_EQUAL:
      return 0.1;
    case duckdb::ExpressionType::OPERATOR_IS_NOT_NULL:
    case duckdb::ExpressionType::COMPARE_NOTEQUAL:
      return 1;
    default:
      return 0.4;
  }
}

/// How many of its input's rows a node is guessed to give, or of its larger input's.
double share_kept(const Node& node) {
  constexpr double kGrouped = 0.2;
  return std::visit(Overloaded{
                        [](const Filter& filter) {
                          double share = 1;
                          for (const Expr& condition : filter.conditions) share *= selectivity(*condition);
                          return share;
                        },
                        [](const Extend& extend) { return static_cast<double>(extend.variants.size()); },
                        [](const Union& branches) { return static_cast<double>(branches.sources.size()); },
                        [](const Aggregate& aggregate) { return aggregate.keys.empty() ? 0 : kGrouped; },
                        [](const Distinct&) { return kGrouped; },
                        [](const TopN& top) { return top.partition.empty() ? 0 : kGrouped; },
                        [](const Join& join) {
                          return join.kind == JoinKind::kInner || join.kind == JoinKind::kSemi ? 0.5 : 1;
                        },
                        [](const auto&) { return 1.0; },
                    },
                    node.operation);
}

}  // namespace

double Statistics::distinct_values(const store::Transaction& transaction, const store::Object& table,
                                   std::size_t column) {
  const store::Contents& contents = table.contents;
  if (table.definition->primary_key == std::vector{column}) return static_cast<double>(contents.rows);
  Count& count = counts_[{table.id, column}];
  if (contents.position.changed_rows < count.good_until_changed_rows) return count.values;

  PerWorker<duckdb::HyperLogLog> sketches;
  store::scan_rows(transaction, table, std::array{column}, {}, [&](Worker worker, const Batch& batch) {
    duckdb::Vector hashes(duckdb::LogicalType::HASH);
    duckdb::VectorOperations::Hash(batch.rows.data[0], hashes, batch.size());
    sketches.get(worker).Update(batch.rows.data[0], hashes);
  });
  duckdb::HyperLogLog sketch;
  sketches.for_each([&](Worker, const duckdb::HyperLogLog& part) { sketch.Merge(part); });
  count = {static_cast<double>(std::min<std::uint64_t>(sketch.Count(), contents.rows)),
           contents.position.changed_rows + contents.rows / 2 + 1};
  return count.values;
}

Estimate estimate(const Node& node, double rows_if_empty) {
  if (const auto* scan = node.as<Scan>()) {
    const std::uint64_t stored = scan->table->contents.rows;
    const double rows = stored > 0 ? static_cast<double>(stored) : rows_if_empty;
    return {rows, rows};
  }
  if (const auto* shared = node.as<Shared>()) return estimate(*shared->plan->root, rows_if_empty);
  if (node.as<Recompute>() != nullptr) return {rows_if_empty, rows_if_empty};
  Estimate largest;
  for (const NodePtr& input : node.inputs) {
    const Estimate next = estimate(*input, rows_if_empty);
    largest = {std::max(largest.rows, next.rows), std::max(largest.table_rows, next.table_rows)};
  }
  return {std::max(1.0, largest.rows * share_kept(node)), largest.table_rows};
}

}  // namespace deltaic::plan
