#include "engine/query/batch.hpp"

#include <duckdb/parser/statement/logical_plan_statement.hpp>
#include <duckdb/planner/planner.hpp>

#include "engine/query/inputs.hpp"
#include "engine/result_data.hpp"
#include "engine/streams/follower.hpp"
#include "engine/streams/sinks.hpp"
#include "engine/view_program.hpp"
#include "plan/row_order.hpp"
#include "sql/definitions.hpp"
#include "store/row_writer.hpp"

namespace deltaic::engine {
namespace {

void create_inputs(Session& session, const Query& query, const std::string& stream, Sample sample) {
  session.run(Session::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto create = [&](const std::string& name, Endpoint endpoint) {
      if (const store::ObjectPtr earlier = transaction.find({.name = name}))
        sql::drop_object(transaction, *earlier, false);
      endpoint.options.erase("lateness");
      endpoint.options.erase("max_ahead");
      // A record must not be skipped only because the start of the input misled.
      create_source(session, transaction, connector_statement({.name = name}, endpoint),
                    endpoint.options.contains("on_error") ? Sample::kAll : sample);
    };
    for (const auto& [name, endpoint] : query.dimensions) create(name, endpoint);
    if (query.source) create(stream, *query.source);
    if (const auto epoch = find_epoch_column(session, transaction, stream, query.sql)) {
      Endpoint timed = query.source.value();
      timed.options["event_time"] = *epoch;
      create(stream, timed);
    }
  });
}

/// The start of the input mostly tells the types. Reading it all for them is the last resort.
void load_inputs(Session& session, const Query& query, const std::string& stream,
                 const FollowOptions& options) {
  for (const Sample sample : {Sample::kStart, Sample::kAll}) {
    {
      const JobScope scope(session, options, {.is_final = true});
      create_inputs(session, query, stream, sample);
    }
    try {
      Follower(session, options, {.is_final = true}).run();
      break;
    } catch (const InputError&) {
      if (sample == Sample::kAll) throw;
    }
  }
  if (options.should_stop && options.should_stop()) throw Interrupted("interrupted");
}

std::shared_ptr<Result::Data> select_in_order(Session& session, const std::string& text,
                                              const std::string& stream) {
  auto data = std::make_shared<Result::Data>();
  duckdb::Connection& connection = session.database().user();
  session.run(Session::Intent::kMayWrite, [&](store::Transaction& /*transaction*/) {
    auto select = std::move(connection.ExtractStatements(text).front());
    const ReadingScope reading(connection);
    duckdb::Planner planner(*connection.context);
    try {
      planner.CreatePlan(std::move(select));
    } catch (...) {
      sql::rethrow_pointing_into(text);
    }
    if (!planner.plan || !planner.properties.bound_all_parameters)
      throw QueryError("the query has a parameter without a value");
    plan::fix_row_order(*planner.binder, planner.plan, stream);
    data->rows =
        sql::run(connection, duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(planner.plan)))
            ->TakeCollection();
    for (const auto& name : planner.names) data->columns.push_back(name.GetIdentifierName());
  });
  data->context = connection.context;
  return data;
}

}  // namespace

std::shared_ptr<Result::Data> batch_answer(Session& session, Query& query, const FollowOptions& options) {
  normal_query(session, query.sql);
  const std::string stream = checked_stream_name(query);
  write_tables(session, query);
  load_inputs(session, query, stream, options);
  session.run(Session::Intent::kMayWrite, [&](store::Transaction& transaction) {
    take_empty_columns_for_numbers(session, transaction, query.sql);
  });
  try {
    return select_in_order(session, query.sql, stream);
  } catch (const QueryError& error) {
    rethrow_naming_stream(error, stream);
  }
}

void write_answer(Session& session, const Result::Data& answer, const Endpoint& sink) {
  session.run(Session::Intent::kWrites, [&](store::Transaction& transaction) {
    store::Definition table{.name = output_name(), .options = {.append_only = true}};
    for (const std::string& name : distinct_names(answer.columns))
      table.columns.push_back({name, answer.rows->Types()[table.columns.size()]});
    store::RowWriter writer(transaction, transaction.create(std::move(table)));
    for (duckdb::DataChunk& rows : answer.rows->Chunks()) writer.insert(0, rows);
    writer.finish();
    create_sink(session, transaction, output_statement(sink, std::nullopt));
  });
  feed_sinks(session);
}

}  // namespace deltaic::engine
