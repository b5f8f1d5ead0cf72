#pragma once

#include "sql/evaluator.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// A table's generated columns and CHECK constraints, ready for one thread.
class RowRules {
 public:
  /// Call inside a transaction of the context, if the table has any.
  RowRules(duckdb::ClientContext& context, const store::Object& table);

  static bool has_any(const store::Definition& table);

  /// `rows` has a vector for each column, and those of the generated ones are replaced. Throws a
  /// `ConflictError` for the first row that fails a check.
  void apply(duckdb::DataChunk& rows);

 private:
  void add_generated(duckdb::ClientContext& context, std::size_t column, std::span<const std::size_t> all);

  std::shared_ptr<const store::Definition> table_;
  /// Each after those that it reads.
  std::vector<std::size_t> generated_;
  /// Theirs, and then the checks.
  Expressions expressions_;
  duckdb::ExpressionExecutor executor_;
};

}  // namespace deltaic::sql
