#include "store/rows/table_scan.hpp"

#include <numeric>

#include <duckdb/planner/expression/bound_reference_expression.hpp>

#include "base/check.hpp"
#include "store/rows/changelog.hpp"

namespace deltaic::store {

ColumnOf by_reference(std::span<const std::size_t> columns) {
  return [columns](const duckdb::Expression& expression) -> std::optional<std::size_t> {
    if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_REF) return std::nullopt;
    return columns[expression.Cast<duckdb::BoundReferenceExpression>().Index()];
  };
}

void scan_rows(const Transaction& transaction, const Object& object, std::span<const std::size_t> columns,
               FilterHints hints, const Consumer& consumer) {
  std::vector<Restriction> restrictions;
  for (const duckdb::Expression* hint : hints) add_restrictions(*hint, by_reference(columns), restrictions);
  Scan scan(transaction, object, columns, std::move(restrictions));
  scan.add_current_rows();
  scan.run(consumer);
}

void scan_changes(const Transaction& transaction, const ObjectPtr& object, const Position& since,
                  std::span<const std::size_t> columns, const Consumer& consumer) {
  Scan scan(transaction, object, columns);
  add_changes_since(scan, transaction, since);
  scan.run(consumer);
}

std::vector<std::size_t> all_columns(const Object& object) {
  std::vector<std::size_t> columns(object.definition->columns.size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

}  // namespace deltaic::store
