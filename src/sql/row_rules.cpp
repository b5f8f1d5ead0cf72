#include "sql/row_rules.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/planner/expression/list.hpp>
#include "deltaic/error.hpp"
#include "sql/table_expressions.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {

bool RowRules::has_any(const store::Definition& table) {
  return !table.checks.empty() || std::ranges::any_of(table.columns, &store::Column::is_generated);
}

RowRules::RowRules(duckdb::ClientContext& context, const store::Object& table)
    : table_(table.definition), executor_(context) {
  if (!has_any(*table_)) return;
  const std::vector<std::size_t> all = store::all_columns(table);
  for (const std::size_t column : all) add_generated(context, column, all);
  for (const std::string& check : table_->checks) {
    expressions_.push_back(duckdb::BoundCastExpression::AddCastToType(
        context, bind_over(context, check, *table_, all), duckdb::LogicalType::INTEGER));
  }
  for (const auto& expression : expressions_) executor_.AddExpression(*expression);
}

void RowRules::add_generated(duckdb::ClientContext& context, std::size_t column,
                             std::span<const std::size_t> all) {
  const store::Column& own = table_->columns[column];
  if (!own.is_generated() || std::ranges::count(generated_, column) > 0) return;
  for (const std::size_t read : columns_in(context, own.generated_sql, *table_)) {
    if (read != column) add_generated(context, read, all);
  }
  generated_.push_back(column);
  expressions_.push_back(duckdb::BoundCastExpression::AddCastToType(
      context, bind_over(context, own.generated_sql, *table_, all), own.type));
}

void RowRules::apply(duckdb::DataChunk& rows) {
  for (std::size_t number = 0; number < expressions_.size(); ++number) {
    duckdb::Vector outcome(expressions_[number]->GetReturnType());
    executor_.SetChunk(rows);
    executor_.ExecuteExpression(number, outcome);
    if (number < generated_.size()) {
      rows.data[generated_[number]].Reference(outcome);
      continue;
    }
    outcome.Flatten();
    const auto* holds = duckdb::FlatVector::GetData<std::int32_t>(outcome);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (duckdb::FlatVector::IsNull(outcome, i) || holds[i] != 0) continue;
      std::string row;
      for (const duckdb::Vector& column : rows.data)
        row += (row.empty() ? "" : ", ") + column.GetValue(i).ToString();
      throw ConflictError(table_->name.to_string() + ": the row (" + row + ") fails CHECK " +
                          table_->checks[number - generated_.size()]);
    }
  }
}

}  // namespace deltaic::sql
