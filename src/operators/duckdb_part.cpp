#include "operators/duckdb_part.hpp"

#include <duckdb/parser/statement/logical_plan_statement.hpp>

#include "deltaic/error.hpp"
#include "sql/session.hpp"

namespace deltaic::operators {
namespace {

void give_rows(duckdb::QueryResult& result, const Consumer& out) {
  for (duckdb::DataChunk& rows : result.Collection().Chunks()) out(0, {rows, insert_weights()});
}

}  // namespace

duckdb::unique_ptr<duckdb::ColumnDataCollection> make_collection(const Step& step, const Types& types) {
  return duckdb::make_uniq<duckdb::ColumnDataCollection>(*step.connection.context, types);
}

void run_in_duckdb(const Step& step, duckdb::unique_ptr<duckdb::LogicalOperator> plan, const Consumer& out) {
  plan->ResolveOperatorTypes();
  give_rows(*sql::run_within_limit(step.connection,
                                   duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(plan))),
            out);
}

void run_in_duckdb(const Step& step, const std::string& query, const Types& types, const Consumer& out) {
  const auto result = sql::run_within_limit(step.connection, query);
  if (std::ranges::mismatch(types, result->GetTypes()).in1 != types.end()) {
    throw QueryError("the columns of its query have changed; use CREATE OR REPLACE MATERIALIZED VIEW");
  }
  give_rows(*result, out);
}

}  // namespace deltaic::operators
