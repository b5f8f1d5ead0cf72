#include "operators/predicate.hpp"

namespace deltaic::operators {

plan::Expr conjunction_of(const std::vector<plan::Expr>& conditions, const plan::Columns& columns) {
  plan::Expr all;
  for (const plan::Expr& condition : conditions)
    all = plan::both(std::move(all), plan::resolve(*condition, columns));
  return all;
}

void Predicate::send(Worker worker, const Batch& batch, const Projection& projection, const Consumer& out) {
  if (count_ == batch.size()) {
    projection.send(worker, batch.rows, nullptr, count_, nullptr, batch.weights, out);
  } else if (count_ > 0) {
    weights_.resize(count_);
    for (std::size_t i = 0; i < count_; ++i) weights_[i] = batch.weights[row(i)];
    projection.send(worker, batch.rows, &selection_, count_, nullptr, weights_.data(), out);
  }
}

}  // namespace deltaic::operators
