#include <duckdb/common/vector/list_vector.hpp>

#include "operators/compiler.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// One list column of a batch.
class Lists {
 public:
  explicit Lists(const duckdb::Vector& column) : column_(duckdb::Vector::Ref(column)) { column_.Flatten(); }

  duckdb::list_entry_t at(std::size_t row) const {
    if (duckdb::FlatVector::IsNull(column_, row)) return {0, 0};
    return duckdb::FlatVector::GetData<duckdb::list_entry_t>(column_)[row];
  }

  /// For each i, the element `places[i]` of the list in row `rows[i]`, or NULL past its end.
  duckdb::Vector gather(const duckdb::SelectionVector& rows, const std::vector<std::size_t>& places) const {
    const duckdb::Vector& elements = duckdb::ListVector::GetChild(column_);
    duckdb::SelectionVector chosen(places.size());
    std::vector<std::size_t> absent;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const duckdb::list_entry_t list = at(rows.get_index(i));
      chosen.set_index(i, places[i] < list.length ? list.offset + places[i] : 0);
      if (places[i] >= list.length) absent.push_back(i);
    }
    if (absent.empty()) return duckdb::Vector(elements, chosen, places.size());
    if (absent.size() == places.size())
      return duckdb::Vector(duckdb::Value(elements.GetType()), duckdb::count_t(places.size()));
    duckdb::Vector copy(elements.GetType());
    copy.Append(elements, chosen, places.size());
    for (const std::size_t i : absent) duckdb::FlatVector::SetNull(copy, i, true);
    return copy;
  }

 private:
  duckdb::Vector column_;
};

/// `UNNEST`.
///
/// Rule:  each changed row gives a row for each element, with its weight.
/// State: none.
/// Cost:  the elements of the changed rows.
class Unnest final : public Operator {
 public:
  Unnest(const plan::Unnest& unnest, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        outputs_(plan::united(node.inputs[0]->columns, unnest.elements), node.columns) {
    for (const ColumnId list : unnest.lists)
      positions_.push_back(plan::position_of(node.inputs[0]->columns, list));
  }

  void run(Step& step, const Consumer& out) const override {
    input_->run(step, [&](Worker worker, const Batch& batch) { expand(worker, batch, out); });
  }

 private:
  void expand(Worker worker, const Batch& batch, const Consumer& out) const {
    std::vector<Lists> lists;
    lists.reserve(positions_.size());
    for (const std::size_t position : positions_) lists.emplace_back(batch.rows.data[position]);
    duckdb::SelectionVector rows(kBatchRows);
    std::vector<std::size_t> places;
    std::vector<Weight> weights;
    const auto flush = [&] {
      duckdb::DataChunk elements;
      for (const Lists& list : lists) elements.data.push_back(list.gather(rows, places));
      outputs_.send(worker, batch.rows, &rows, places.size(), &elements, weights.data(), out);
      places.clear();
      weights.clear();
    };
    for (std::size_t row = 0; row < batch.size(); ++row) {
      std::size_t longest = 0;
      for (const Lists& list : lists) longest = std::max<std::size_t>(longest, list.at(row).length);
      for (std::size_t place = 0; place < longest; ++place) {
        rows.set_index(places.size(), row);
        places.push_back(place);
        weights.push_back(batch.weights[row]);
        if (places.size() == kBatchRows) flush();
      }
    }
    if (!places.empty()) flush();
  }

  OperatorPtr input_;
  std::vector<std::size_t> positions_;
  Projection outputs_;
};

}  // namespace

OperatorPtr make(plan::Unnest& unnest, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Unnest>(unnest, node, compiler);
}

}  // namespace deltaic::operators
