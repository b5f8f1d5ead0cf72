#pragma once

#include <duckdb/execution/expression_executor.hpp>

#include "operators/failing_rows.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {

/// All of the conditions as one, for batches that hold `columns`. Null if there are none.
plan::Expr conjunction_of(const std::vector<plan::Expr>& conditions, const plan::Columns& columns);

/// Finds the rows of a batch that meet a condition. Use one for each worker.
class Predicate {
 public:
  Predicate(duckdb::ClientContext& context, const duckdb::Expression& condition)
      : executor_(context, condition) {}

  /// Returns how many do. A row on which the condition fails, if the step skips those, does not.
  std::size_t select(const Step& step, const FailingRows& failing, const Batch& batch);
  /// The number in the batch of the i-th that does.
  std::size_t row(std::size_t i) const { return selection_.get_index(i); }
  /// Gives the selected rows to `out`.
  void send(Worker worker, const Batch& batch, const Projection& projection, const Consumer& out);

 private:
  duckdb::ExpressionExecutor executor_;
  duckdb::SelectionVector selection_{kBatchRows};
  std::size_t count_ = 0;
  std::vector<Weight> weights_;
};

}  // namespace deltaic::operators
