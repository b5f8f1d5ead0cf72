#include "jobs/batch.hpp"

#include <duckdb/parser/statement/logical_plan_statement.hpp>
#include <duckdb/planner/planner.hpp>

#include "database/result_data.hpp"
#include "jobs/follower.hpp"
#include "jobs/inputs.hpp"
#include "plan/row_order.hpp"
#include "sql/definitions.hpp"
#include "store/rows/row_writer.hpp"
#include "streams/sinks/sinks.hpp"
#include "views/view_program.hpp"

namespace deltaic::jobs {
namespace {

void create_inputs(database::Connection& connection, const Query& query, const std::string& stream,
                   streams::Sample sample) {
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto create = [&](const std::string& name, Endpoint endpoint) {
      if (const store::ObjectPtr earlier = transaction.find({.name = name}))
        sql::drop_object(transaction, *earlier, false);
      endpoint.options.erase("lateness");
      endpoint.options.erase("max_ahead");
      // A record must not be skipped only because the start of the input misled.
      streams::create_source(connection.host(), transaction, connector_statement({.name = name}, endpoint),
                             endpoint.options.contains("on_error") ? streams::Sample::kAll : sample);
    };
    for (const auto& [name, endpoint] : query.dimensions) create(name, endpoint);
    if (query.source) create(stream, *query.source);
    if (const auto epoch = find_epoch_column(connection, transaction, stream, query.sql)) {
      Endpoint timed = query.source.value();
      timed.options["event_time"] = *epoch;
      create(stream, timed);
    }
  });
}

/// The start of the input mostly tells the types. Reading it all for them is the last resort.
void load_inputs(database::Connection& connection, const Query& query, const std::string& stream,
                 const FollowOptions& options) {
  for (const streams::Sample sample : {streams::Sample::kStart, streams::Sample::kAll}) {
    {
      const JobScope scope(connection, options, {.is_final = true});
      create_inputs(connection, query, stream, sample);
    }
    try {
      Follower(connection, options, {.is_final = true}).run();
      break;
    } catch (const InputError&) {
      if (sample == streams::Sample::kAll) throw;
    }
  }
  if (options.should_stop && options.should_stop()) throw Interrupted("interrupted");
}

std::shared_ptr<Result::Data> select_in_order(database::Connection& connection, const std::string& text,
                                              const std::string& stream) {
  auto data = std::make_shared<Result::Data>();
  duckdb::Connection& user = connection.session().user();
  connection.read([&](store::Transaction& /*transaction*/) {
    auto select = std::move(user.ExtractStatements(text).front());
    const views::ReadingScope reading(user);
    duckdb::Planner planner(*user.context);
    try {
      planner.CreatePlan(std::move(select));
    } catch (...) {
      sql::rethrow_pointing_into(text);
    }
    if (!planner.plan || !planner.properties.bound_all_parameters)
      throw QueryError("the query has a parameter without a value");
    plan::fix_row_order(*planner.binder, planner.plan, stream);
    data->rows = sql::run(user, duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(planner.plan)))
                     ->TakeCollection();
    for (const auto& name : planner.names) data->columns.push_back(name.GetIdentifierName());
  });
  data->context = user.context;
  return data;
}

}  // namespace

std::shared_ptr<Result::Data> batch_answer(database::Connection& connection, Query& query,
                                           const FollowOptions& options) {
  normal_query(connection, query.sql);
  const std::string stream = checked_stream_name(query);
  write_tables(connection, query);
  load_inputs(connection, query, stream, options);
  connection.run(database::Connection::Intent::kMayWrite, [&](store::Transaction& transaction) {
    take_empty_columns_for_numbers(connection, transaction, query.sql);
  });
  try {
    return select_in_order(connection, query.sql, stream);
  } catch (const QueryError& error) {
    rethrow_naming_stream(error, stream);
  }
}

void write_answer(database::Connection& connection, const Result::Data& answer, const Endpoint& sink) {
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    store::Definition table{store::Table{.append_only = true}, views::output_name()};
    for (const std::string& name : views::distinct_names(answer.columns))
      table.columns.push_back({name, answer.rows->Types()[table.columns.size()]});
    store::RowWriter writer(transaction, transaction.create(std::move(table)));
    for (duckdb::DataChunk& rows : answer.rows->Chunks()) writer.insert(0, rows);
    writer.finish();
    streams::create_sink(connection.host(), transaction, output_statement(sink, std::nullopt));
  });
  database::RefreshRun(connection, {.only_sinks = true}).finish();
}

}  // namespace deltaic::jobs
