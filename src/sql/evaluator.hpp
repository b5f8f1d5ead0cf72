#pragma once

#include <duckdb/execution/expression_executor.hpp>
#include "zset/batch.hpp"

namespace deltaic::sql {

using Expressions = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

/// Computes columns of each batch, on one thread. The expressions must outlive it.
class Evaluator {
 public:
  Evaluator(duckdb::ClientContext& context, const Expressions& expressions);

  /// The result is lent until the next call.
  duckdb::DataChunk& operator()(duckdb::DataChunk& rows);

 private:
  duckdb::ExpressionExecutor executor_;
  Types types_;
  duckdb::DataChunk out_;
  std::size_t room_ = 0;
};

}  // namespace deltaic::sql
