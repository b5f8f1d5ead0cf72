#include "operators/failing_rows.hpp"

namespace deltaic::operators {
namespace {

std::optional<std::string> failure_of(const Step& step, const Batch& batch,
                                      const FailingRows::Evaluate& evaluate) {
  try {
    evaluate(batch);
    return std::nullopt;
  } catch (const duckdb::Exception& exception) {
    // Running out of memory, say, is no fault of the row's.
    const duckdb::ErrorData error(exception);
    if (step.streams == nullptr || !step.streams->reject ||
        !duckdb::Exception::IsExecutionError(error.Type()))
      throw;
    return error.RawMessage();
  }
}

}  // namespace

FailingRows::FailingRows(const plan::Plan& plan, const plan::Columns& columns) {
  for (const plan::ColumnId column : columns) names_.push_back(plan.columns[column].name);
}

bool FailingRows::succeeds(const Step& step, const Batch& batch, const Evaluate& evaluate) {
  return !failure_of(step, batch, evaluate);
}

bool FailingRows::row_succeeds(const Step& step, const Batch& batch, std::size_t i,
                               const Evaluate& evaluate) const {
  duckdb::DataChunk row;
  for (const duckdb::Vector& column : batch.rows.data) row.data.emplace_back(column, i, i + 1);
  row.SetCardinalityUnsafe(1);
  const auto failure = failure_of(step, {row, batch.weights + i}, evaluate);
  if (!failure) return true;
  // A retraction fails just as its row did, which was rejected then.
  for (Weight copy = 0; copy < batch.weights[i]; ++copy) step.streams->reject(*failure, names_, row);
  return false;
}

}  // namespace deltaic::operators
