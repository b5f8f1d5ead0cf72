#include "sql/evaluator.hpp"

namespace deltaic::sql {

Evaluator::Evaluator(duckdb::ClientContext& context, const Expressions& expressions)
    : executor_(context, expressions) {
  for (const auto& expression : expressions) types_.push_back(expression->GetReturnType());
}

duckdb::DataChunk& Evaluator::operator()(duckdb::DataChunk& rows) {
  if ((room_ == 0 || rows.size() > room_) && !types_.empty()) {
    // A small write has one small batch.
    room_ = room_ == 0 && rows.size() > 0 ? rows.size() : kBatchRows;
    out_.Destroy();
    out_.Initialize(executor_.GetContext(), types_, room_);
  }
  out_.Reset();
  executor_.Execute(rows, out_);
  return out_;
}

}  // namespace deltaic::sql
