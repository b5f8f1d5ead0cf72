#include "operators/duckdb_part.hpp"

#include <duckdb/parser/statement/logical_plan_statement.hpp>

#include "sql/database.hpp"

namespace deltaic::operators {

duckdb::unique_ptr<duckdb::ColumnDataCollection> make_collection(const Step& step, const Types& types) {
  return duckdb::make_uniq<duckdb::ColumnDataCollection>(*step.connection.context, types);
}

void run_in_duckdb(const Step& step, duckdb::unique_ptr<duckdb::LogicalOperator> plan, const Consumer& out) {
  plan->ResolveOperatorTypes();
  const auto result =
      sql::run(step.connection, duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(plan)));
  for (duckdb::DataChunk& rows : result->Collection().Chunks()) out(0, {rows, insert_weights()});
}

}  // namespace deltaic::operators
