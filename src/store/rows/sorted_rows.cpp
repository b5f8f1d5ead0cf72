#include "store/rows/sorted_rows.hpp"

#include "base/hash.hpp"

namespace deltaic::store {

SortedRows::SortedRows(const Index& rows, const Types& types)
    : cursor_(std::make_unique<Cursor>(rows)), rows_(std::make_unique<duckdb::DataChunk>()) {
  cursor_->seek(0);
  rows_->Initialize(duckdb::Allocator::DefaultAllocator(), types);
}

std::optional<Batch> SortedRows::next() {
  std::vector<const char*> positions;
  weights_.clear();
  for (; cursor_->valid() && positions.size() < kBatchRows; cursor_->next()) {
    positions.push_back(cursor_->entry().bytes.data());
    weights_.push_back(cursor_->entry().weight);
  }
  if (positions.empty()) return std::nullopt;
  rows_->Reset();
  for (duckdb::Vector& column : rows_->data) decode_column(positions.data(), positions.size(), column);
  rows_->SetChildCardinality(positions.size());
  return Batch{*rows_, weights_.data()};
}

void RowSorter::add(Worker worker, const Batch& batch, const std::uint32_t* places) {
  RowEncoder& encoder = encoders_.get(worker, exact_fields(types_.size()));
  encoder.encode(batch.rows);
  for (std::size_t i = 0; i < batch.size(); ++i) {
    sorter_.add(worker,
                {places != nullptr ? places[i] : hash32(encoder.row(i)), encoder.row(i), batch.weights[i]});
  }
}

}  // namespace deltaic::store
