#include "sql/checks.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/constraints/bound_check_constraint.hpp>

#include "deltaic/error.hpp"
#include "sql/catalog.hpp"
#include "sql/entries.hpp"

namespace deltaic::sql {

Checks::Checks(duckdb::ClientContext& context, const store::Object& table)
    : table_(table.definition), executor_(context) {
  if (table_->checks.empty()) return;
  const auto entry = Session::of(context).entry_for(context, table);
  for (auto& constraint : duckdb::Binder::CreateBinder(context)->BindConstraints(entry->Cast<StoreTable>())) {
    if (constraint->type != duckdb::ConstraintType::CHECK) continue;
    conditions_.push_back(std::move(constraint->Cast<duckdb::BoundCheckConstraint>().expression));
    executor_.AddExpression(*conditions_.back());
  }
}

void Checks::test(duckdb::DataChunk& rows) {
  for (std::size_t check = 0; check < conditions_.size(); ++check) {
    duckdb::Vector outcome(duckdb::LogicalType::INTEGER);
    executor_.SetChunk(rows);
    executor_.ExecuteExpression(check, outcome);
    outcome.Flatten();
    const auto* holds = duckdb::FlatVector::GetData<std::int32_t>(outcome);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (duckdb::FlatVector::IsNull(outcome, i) || holds[i] != 0) continue;
      std::string row;
      for (const duckdb::Vector& column : rows.data)
        row += (row.empty() ? "" : ", ") + column.GetValue(i).ToString();
      throw ConflictError(table_->name.to_string() + ": the row (" + row + ") fails CHECK " +
                          table_->checks[check]);
    }
  }
}

}  // namespace deltaic::sql
