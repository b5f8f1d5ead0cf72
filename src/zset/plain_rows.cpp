#include "zset/plain_rows.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

namespace deltaic {

std::unique_ptr<duckdb::DataChunk> with_weights(const Batch& batch) {
  auto rows = std::make_unique<duckdb::DataChunk>();
  for (const duckdb::Vector& column : batch.rows.data) rows->data.push_back(duckdb::Vector::Ref(column));
  rows->data.emplace_back(duckdb::LogicalType::BIGINT);
  std::copy_n(batch.weights, batch.size(), duckdb::FlatVector::GetDataMutable<Weight>(rows->data.back()));
  rows->SetChildCardinality(batch.size());
  return rows;
}

void for_each_copy(const Batch& batch, Weight sign, const std::function<void(duckdb::DataChunk&)>& consume) {
  duckdb::SelectionVector copies(kBatchRows);
  std::size_t count = 0;
  const auto flush = [&] {
    duckdb::DataChunk rows;
    rows.InitializeEmpty(batch.rows.GetTypes());
    rows.Slice(batch.rows, copies, std::exchange(count, 0));
    consume(rows);
  };
  for (std::size_t i = 0; i < batch.size(); ++i) {
    for (Weight copy = 0; copy < sign * batch.weights[i]; ++copy) {
      copies.set_index(count++, i);
      if (count == kBatchRows) flush();
    }
  }
  if (count > 0) flush();
}

}  // namespace deltaic
