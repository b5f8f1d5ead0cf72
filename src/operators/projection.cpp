#include "operators/projection.hpp"

namespace deltaic::operators {

Projection::Projection(const plan::Columns& from, const plan::Columns& wanted) : keeps_all_(from == wanted) {
  for (const plan::ColumnId column : wanted) positions_.push_back(plan::position_of(from, column));
}

void Projection::send(Worker worker, const duckdb::DataChunk& first, const duckdb::SelectionVector* selection,
                      std::size_t count, const duckdb::DataChunk* second, const Weight* weights,
                      const Consumer& out) const {
  duckdb::DataChunk rows;
  rows.data.reserve(positions_.size());
  for (const std::size_t position : positions_) {
    if (position >= first.ColumnCount()) {
      rows.data.push_back(duckdb::Vector::Ref(second->data[position - first.ColumnCount()]));
    } else if (selection != nullptr) {
      rows.data.emplace_back(first.data[position], *selection, count);
    } else {
      rows.data.push_back(duckdb::Vector::Ref(first.data[position]));
    }
  }
  rows.SetCardinalityUnsafe(count);
  out(worker, {rows, weights});
}

Consumer Projection::before(const Consumer& out) const {
  if (keeps_all_) return std::cref(out);
  return [this, &out](Worker worker, const Batch& batch) {
    send(worker, batch.rows, nullptr, batch.size(), nullptr, batch.weights, out);
  };
}

}  // namespace deltaic::operators
