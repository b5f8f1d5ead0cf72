#include "plan/statistics.hpp"

#include <duckdb/common/types/hyperloglog.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include <cmath>
#include <duckdb/execution/expression_executor.hpp>
#include <numbers>
#include "plan/stored_input.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/shards.hpp"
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

class Sample final : public store::RowReader {
 public:
  Sample(const store::Object& table, const std::vector<std::size_t>& columns) : fetcher_(table, columns) {
    // Steps of the golden ratio spread evenly, and fall in with no period of the rows.
    const auto& segments = table.contents.segments;
    const store::RowId first = segments.empty() ? 0 : segments.front().piece.first_row_id;
    const auto span = static_cast<double>(table.contents.position.next_row_id - first);
    std::set<store::RowId> ids;
    for (std::size_t i = 0; i < std::min<std::uint64_t>(kBatchRows, 4 * table.contents.rows); ++i) {
      const auto id =
          first + static_cast<store::RowId>(span * std::fmod(static_cast<double>(i) * std::numbers::phi, 1));
      if (fetcher_.find_live(id)) ids.insert(id);
    }
    ids_.assign(ids.begin(), ids.end());
  }

  duckdb::DataChunk* next() override {
    return ids_.empty() ? nullptr : &fetcher_.fetch(std::exchange(ids_, {}));
  }

 private:
  store::RowFetcher fetcher_;
  std::vector<store::RowId> ids_;
};

}  // namespace

std::unique_ptr<store::RowReader> sample_rows(const store::Transaction& transaction,
                                              const store::Object& table,
                                              const std::vector<std::size_t>& columns) {
  if (table.is_on_shards() && table.contents.rows > 0)
    return transaction.storage().shards->sample(transaction, table, columns);
  return std::make_unique<Sample>(table, columns);
}

double Statistics::distinct_values(const store::Transaction& transaction, const store::Object& table,
                                   std::size_t column) {
  const store::Contents& contents = table.contents;
  if (table.definition->primary_key == std::vector{column}) return static_cast<double>(contents.rows);
  Count& count = counts_[{table.id, column}];
  if (contents.position.changed_rows < count.good_until_changed_rows) return count.values;

  const double values = table.is_on_shards() && contents.rows > 0
                            ? transaction.storage().shards->distinct_values(transaction, table, column)
                            : count_values(transaction, table, column);
  count = {std::min(values, static_cast<double>(contents.rows)),
           contents.position.changed_rows + contents.rows / 2 + 1};
  return count.values;
}

double Statistics::count_values(const store::Transaction& transaction, const store::Object& table,
                                std::size_t column) {
  PerWorker<duckdb::HyperLogLog> sketches;
  store::scan_rows(transaction, table, std::array{column}, {}, [&](Worker worker, const Batch& batch) {
    duckdb::Vector hashes(duckdb::LogicalType::HASH);
    duckdb::VectorOperations::Hash(batch.rows.data[0], hashes, batch.size());
    sketches.get(worker).Update(batch.rows.data[0], hashes);
  });
  duckdb::HyperLogLog sketch;
  sketches.for_each([&](Worker, const duckdb::HyperLogLog& part) { sketch.Merge(part); });
  return static_cast<double>(sketch.Count());
}

Estimate estimate(const Node& node, double rows_if_empty) {
  if (const auto* scan = node.as<Scan>()) {
    const std::uint64_t stored = scan->table->contents.rows;
    const double rows = stored > 0 ? static_cast<double>(stored) : rows_if_empty;
    return {rows, rows};
  }
  if (const auto* shared = node.as<Shared>()) return estimate(*shared->plan->root, rows_if_empty);
  if (node.as<Recompute>() != nullptr) return {rows_if_empty, rows_if_empty};
  if (const auto* level = node.as<Level>()) {
    const double rows = level->rows > 0 ? level->rows : rows_if_empty;
    return {rows, rows};
  }
  Estimate largest;
  for (const NodePtr& input : node.inputs) {
    const Estimate next = estimate(*input, rows_if_empty);
    largest = {std::max(largest.rows, next.rows), std::max(largest.table_rows, next.table_rows)};
  }
  if (const auto* join = node.as<DeltaJoin>(); join != nullptr && join->rows > 0)
    return {join->rows, largest.table_rows};
  return {std::max(1.0, largest.rows * share_kept(node)), largest.table_rows};
}

double rows_if_empty(std::ptrdiff_t references) {
  constexpr double kDimensionRows = 1000;
  constexpr double kGrowthForEachReference = 6;
  return kDimensionRows * std::pow(kGrowthForEachReference, references);
}

double Guesses::recall(const std::function<double()>& find_out) {
  if (next_ == kept_.size()) kept_.push_back(find_out());
  return kept_[next_++];
}

double Guesses::distinct_values(const store::Object& table, std::size_t column) {
  return recall([&] { return statistics_.distinct_values(transaction_, table, column); });
}

Estimate Guesses::size_of(const Node& node, double rows_if_empty) {
  const Estimate guess = estimate(node, rows_if_empty);
  const bool is_stored = scan_under(node) != nullptr;
  const double all = std::max(1.0, recall([&] { return guess.table_rows; }));
  const double rows = recall([&] {
    const auto share = is_stored ? share_passing(node) : std::nullopt;
    return share ? *share * all : guess.rows;
  });
  // What a view keeps for itself has been filtered already.
  return {std::max(rows, 0.5), is_stored ? all : std::max(rows, 0.5)};
}

std::optional<double> Guesses::share_passing(const Node& node) const try {
  const Node& scan = *scan_under(node);
  const store::Object& table = *scan.as<Scan>()->table;
  Expr all;
  double unknown = 1;
  for (const Node* above = &node; above != &scan; above = above->inputs[0].get()) {
    for (std::size_t i = 0; above->as<Filter>() != nullptr && i < above->as<Filter>()->conditions.size();
         ++i) {
      const duckdb::Expression& condition = *above->as<Filter>()->conditions[i];
      if (contains_all(scan.columns, columns_in(condition))) {
        all = both(resolve(condition, scan.columns), std::move(all));
      } else {
        unknown *= selectivity(condition);
      }
    }
  }
  if (!all) return unknown;

  const auto sample = sample_rows(transaction_, table, scan.as<Scan>()->sources);
  duckdb::DataChunk* rows = sample->next();
  if (rows == nullptr) return std::nullopt;
  duckdb::SelectionVector passing(kBatchRows);
  const auto passed = duckdb::ExpressionExecutor(context_, *all).SelectExpression(*rows, passing);
  return unknown * std::max(0.5, static_cast<double>(passed)) / static_cast<double>(rows->size());
} catch (const duckdb::Exception&) {
  // Whether such a row matters is for the query to find out.
  return std::nullopt;
}

}  // namespace deltaic::plan
