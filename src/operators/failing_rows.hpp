#pragma once

#include "operators/operator.hpp"
#include "plan/node.hpp"

namespace deltaic::operators {

/// Carries out `on_error = 'skip'` for an operator that evaluates expressions.
class FailingRows {
 public:
  /// `columns` are those of the batches.
  FailingRows(const plan::Plan& plan, const plan::Columns& columns);

  using Evaluate = std::function<void(const Batch&)>;
  /// Evaluates the batch. If an expression fails, it throws unless the step skips such rows.
  static bool succeeds(const Step& step, const Batch& batch, const Evaluate& evaluate);
  /// For a batch that did not succeed: evaluates one row, and rejects it if it fails.
  bool row_succeeds(const Step& step, const Batch& batch, std::size_t i, const Evaluate& evaluate) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace deltaic::operators
