#include "zset/batch.hpp"

#include <vector>

namespace deltaic {

void send_rows_if(Worker worker, const Batch& batch, const std::function<bool(std::size_t)>& wanted,
                  const Consumer& out) {
  duckdb::SelectionVector selection(batch.size());
  std::vector<Weight> weights;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (!wanted(i)) continue;
    selection.set_index(weights.size(), i);
    weights.push_back(batch.weights[i]);
  }
  if (weights.empty()) return;
  duckdb::DataChunk rows;
  for (const duckdb::Vector& column : batch.rows.data)
    rows.data.emplace_back(column, selection, weights.size());
  rows.SetCardinalityUnsafe(weights.size());
  out(worker, {rows, weights.data()});
}

const Weight* insert_weights() {
  static const std::vector<Weight> weights(kBatchRows, 1);
  return weights.data();
}

const Weight* delete_weights() {
  static const std::vector<Weight> weights(kBatchRows, -1);
  return weights.data();
}

}  // namespace deltaic
