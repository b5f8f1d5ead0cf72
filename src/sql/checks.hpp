#pragma once

#include <duckdb/execution/expression_executor.hpp>

#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// A table's CHECK constraints, ready to test rows on one thread.
class Checks {
 public:
  /// Call inside a transaction of the context, if the table has any.
  Checks(duckdb::ClientContext& context, const store::Object& table);

  /// Throws a `ConflictError` for the first row that fails one.
  void test(duckdb::DataChunk& rows);

 private:
  std::shared_ptr<const store::Definition> table_;
  duckdb::vector<duckdb::unique_ptr<duckdb::Expression>> conditions_;
  duckdb::ExpressionExecutor executor_;
};

}  // namespace deltaic::sql
