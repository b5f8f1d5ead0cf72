#include "deltaic/query.hpp"

#include <duckdb/parser/statement/logical_plan_statement.hpp>
#include <duckdb/planner/planner.hpp>

#include "connectors/file_loader.hpp"
#include "deltaic/text.hpp"
#include "engine/query/row_order.hpp"
#include "engine/result_data.hpp"
#include "sql/arrow_input.hpp"
#include "sql/database.hpp"
#include "sql/time_windows.hpp"
#include "store/blob_folder.hpp"

namespace deltaic {
namespace {

using store::ScratchFolder;

duckdb::Connection connect(ScratchFolder& scratch) {
  duckdb::DBConfig config;
  config.SetOptionByName("autoinstall_known_extensions", false);
  config.SetOptionByName("temp_directory", (scratch.folder() / "spill").string());
  duckdb::DuckDB database(nullptr, &config);
  duckdb::ExtensionLoader loader(*database.instance, "deltaic");
  sql::register_time_windows(loader);
  return duckdb::Connection(database);
}

duckdb::unique_ptr<duckdb::SQLStatement> parse_select(duckdb::Connection& connection,
                                                      const std::string& text) {
  auto statements = connection.ExtractStatements(text);
  if (statements.size() != 1 || statements[0]->type != duckdb::StatementType::SELECT_STATEMENT) {
    throw QueryError("a query over files must be one SELECT, and a PIVOT in it must list its values with IN");
  }
  return std::move(statements[0]);
}

void load_inputs(duckdb::Connection& connection, Query& query, const std::string& stream,
                 ScratchFolder& scratch) {
  const connectors::Warn warn = query.on_warning ? query.on_warning : [](const std::string&) {};
  duckdb::identifier_set_t names;
  const auto claim = [&](const std::string& name) -> const std::string& {
    if (!names.emplace(name).second)
      throw QueryError("two inputs are named " + name + "; rename the dimension");
    return name;
  };
  if (query.source) connectors::load_files(connection, claim(stream), *query.source, scratch.folder(), warn);
  for (const auto& [name, source] : query.dimensions) {
    connectors::load_files(connection, claim(name), source, scratch.folder(), warn);
  }
  for (auto& [name, rows] : query.tables) {
    const sql::NamedRows named(connection, "deltaic_rows", std::move(rows));
    sql::run(connection, "CREATE TABLE " + sql_identifier(claim(name)) + " AS FROM deltaic_rows");
  }
}

Result answer(Query& query) {
  ScratchFolder scratch;
  auto connection = connect(scratch);
  auto select = parse_select(connection, query.sql);
  const auto stream = query.source ? connectors::stream_name(query.source->uri) : "";
  load_inputs(connection, query, stream, scratch);

  connection.BeginTransaction();
  duckdb::Planner planner(*connection.context);
  connection.context->RunFunctionInTransaction([&] {
    planner.CreatePlan(std::move(select));
    if (!planner.plan || !planner.properties.bound_all_parameters)
      throw QueryError("the query has a parameter without a value");
    engine::fix_row_order(*planner.binder, planner.plan, stream);
  });
  const auto result =
      sql::run(connection, duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(planner.plan)));
  connection.Commit();

  auto data = std::make_shared<Result::Data>();
  data->context = connection.context;
  for (const auto& name : planner.names) data->columns.push_back(name.GetIdentifierName());
  data->rows = result->TakeCollection();
  // The result keeps DuckDB alive, which must not keep the inputs.
  sql::run(connection, "ATTACH ':memory:' AS done; USE done; DETACH memory");
  return Result(std::move(data));
}

}  // namespace

Result query(Query query) {
  try {
    return answer(query);
  } catch (...) {
    sql::rethrow_current();
  }
}

}  // namespace deltaic
