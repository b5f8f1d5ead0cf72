#include "operators/predicate.hpp"

namespace deltaic::operators {

plan::Expr conjunction_of(const std::vector<plan::Expr>& conditions, const plan::Columns& columns) {
  plan::Expr all;
  for (const plan::Expr& condition : conditions)
    all = plan::both(std::move(all), plan::resolve(*condition, columns));
  return all;
}

std::size_t Predicate::select(const Step& step, const FailingRows& failing, const Batch& batch) {
  const auto evaluate = [&](const Batch& rows) {
    count_ = executor_.SelectExpression(rows.rows, selection_);
  };
  if (FailingRows::succeeds(step, batch, evaluate)) return count_;
  std::vector<std::size_t> matches;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (failing.row_succeeds(step, batch, i, evaluate) && count_ > 0) matches.push_back(i);
  }
  for (count_ = 0; count_ < matches.size(); ++count_) selection_.set_index(count_, matches[count_]);
  return count_;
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
