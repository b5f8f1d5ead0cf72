#pragma once

#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/planner/logical_operator.hpp>
#include "sql/writer.hpp"
#include "store/rows/scan.hpp"

#include <duckdb/planner/operator/logical_get.hpp>

namespace deltaic::sql {

/// An `INSERT` of values, or a query, `UPDATE` or `DELETE` on one table whose condition names the keys of its
/// rows. DuckDB binds it, but its optimizer and its pipelines, which would cost several times the work, are
/// left out.
///
/// Make and run it inside a transaction of the context.
class DirectPlan {
 public:
  using Rows = duckdb::unique_ptr<duckdb::ColumnDataCollection>;

  /// Takes a bound plan if it has such a shape, and is otherwise null.
  static std::unique_ptr<DirectPlan> of(duckdb::ClientContext& context,
                                        duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

  bool writes() const { return plan_.has_value(); }
  /// Whether it holds for later statements too, and not only for the time of this one.
  bool can_run_again() const { return can_run_again_; }

  /// These give the number of rows affected, or a query's rows. With nothing, a scan would be quicker, and
  /// nothing has changed.
  std::optional<std::uint64_t> write(duckdb::ClientContext& context, store::Transaction& transaction);
  Rows read(store::Transaction& transaction);

 private:
  /// A projection, or one condition of a filter.
  using Stage = std::variant<std::unique_ptr<Evaluator>, std::unique_ptr<duckdb::ExpressionExecutor>>;
  using Consume = std::function<void(duckdb::DataChunk&)>;

  void restrict(duckdb::ClientContext& context, const duckdb::LogicalGet& scan,
                duckdb::LogicalOperator& filter);
  std::optional<store::Scan> find_rows(store::Transaction& transaction) const;
  void push(duckdb::DataChunk& given, const Consume& consume);

  duckdb::unique_ptr<duckdb::LogicalOperator> root_;
  /// The values, or null for a scan.
  const duckdb::LogicalOperator* values_ = nullptr;
  std::unique_ptr<Evaluator> only_row_;
  store::ObjectId scanned_ = 0;
  std::vector<std::size_t> scanned_columns_;
  std::vector<store::Restriction> restrictions_;
  std::vector<Stage> stages_;
  std::optional<WritePlan> plan_;
  bool can_run_again_ = true;
};

}  // namespace deltaic::sql
