#include "jobs/job.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/plugins/registry.hpp"
#include "jobs/event_times.hpp"
#include "jobs/inputs.hpp"
#include "sql/definitions.hpp"
#include "streams/host/addresses.hpp"
#include "streams/sinks/sinks.hpp"
#include "views/readers.hpp"

namespace deltaic::jobs {
namespace {

/// Another address of the same topic is the same input.
std::string place_of(const std::string& uri) {
  return connectors::is_kafka(uri) ? "the topic " + connectors::stream_name(uri) : uri;
}

/// Whether a dimension may change while the job runs.
bool is_live(const Endpoint& dimension) {
  const auto format = dimension.options.find("format");
  return connectors::is_kafka(dimension.uri) || dimension.options.contains("event_time") ||
         dimension.options.contains("table") ||
         !connectors::connector_for(dimension.uri, format == dimension.options.end() ? "" : format->second,
                                    false)
              .empty();
}

class JobBuilder {
 public:
  JobBuilder(database::Connection& connection, Query& query)
      : connection_(connection),
        transaction_(connection.session().transaction()),
        query_(query),
        sql_(normal_query(connection, query.sql)),
        stream_(checked_stream_name(query)),
        resumes_(!transaction_.note(views::kQueryNote).empty()) {}

  store::ObjectId build() {
    check_checkpoint();
    if (const auto changed = write_tables(connection_, query_); changed && resumes_)
      throw ConflictError(
          "the dimension " + *changed +
          " has changed since rows were joined with it; pass the same rows, or use a new checkpoint");
    if (!resumes_) guess_inputs();
    for (const auto& [name, endpoint] : query_.dimensions) define(name, endpoint);
    define(stream_, *query_.source);
    if (!resumes_) define_output();

    Endpoint sink = query_.sink;
    const bool is_continuous = transaction_.find(views::output_name())->kind().is<store::ContinuousTable>();
    if (!is_continuous && !sink.options.contains("key") && !sink.uri.ends_with(".parquet"))
      sink.options.try_emplace("weights", "true");
    const std::string identity = sql_ + " of " + stream_;
    const sql::CreateConnector statement =
        output_statement(sink, query_.checkpoint ? std::optional(identity) : std::nullopt);
    streams::create_sink(connection_.host(), transaction_, statement);
    return transaction_.find(statement.name, store::Category::kSink)->id;
  }

 private:
  void check_checkpoint() {
    const std::string folder = query_.checkpoint.value_or("").string();
    if (!resumes_ && !transaction_.objects().empty())
      throw ConflictError(folder + " is a store, but no checkpoint; name a new folder");
    if (resumes_ && transaction_.note(views::kQueryNote) != sql_)
      throw ConflictError("the query has changed; use a new checkpoint, since " + folder + " is that of " +
                          transaction_.note(views::kQueryNote));
    transaction_.set_note(views::kQueryNote, sql_);
    transaction_.set_note(views::kFinalNote, query_.is_final ? "yes" : "");
    if (!resumes_) return;
    std::map<std::string, std::string> given{
        {stream_, place_of(streams::connector_at(transaction_, query_.source->uri).uri)}};
    for (const auto& [name, input] : query_.dimensions)
      given[name] = place_of(streams::connector_at(transaction_, input.uri).uri);
    for (const auto& table : query_.tables) given[table.first] = "memory";
    std::map<std::string, std::string> stored;
    std::string text;
    for (const auto& [id, input] : transaction_.objects()) {
      if (input->category() != store::Category::kTable ||
          input->definition->name.schema != store::kDefaultSchema)
        continue;
      const auto& connector = input->kind().connector();
      stored[input->name()] = connector ? place_of(connector->uri) : "memory";
      text += (text.empty() ? "" : ", ") + input->name() + " from " + stored[input->name()];
    }
    if (given != stored)
      throw ConflictError("the inputs have changed; use a new checkpoint, since " + folder + " reads " +
                          text);
  }

  /// Creates the sources, and finds which of them follow event time and need to keep their rows.
  void guess_inputs() {
    std::vector<store::ObjectId> live;
    for (const auto& [name, endpoint] : query_.dimensions) {
      const store::ObjectId id = define(name, endpoint);
      if (is_live(endpoint)) live.push_back(id);
    }
    store::ObjectId stream = define(stream_, *query_.source);
    if (const auto epoch = find_epoch_column(connection_, transaction_, stream_, query_.sql)) {
      query_.source->options["event_time"] = *epoch;
      stream = define(stream_, *query_.source);
    }
    if (query_.is_final && would_show_new_column(stream)) {
      // The first row needs the columns of the last.
      sql::drop_object(transaction_, *transaction_.get(stream), false);
      stream = define(stream_, *query_.source, streams::Sample::kAll);
    }
    take_empty_columns_for_numbers(connection_, transaction_, query_.sql);
    choose_event_times(connection_, transaction_, query_.sql, stream, live);
    explanation_ = connection_.views().explain(transaction_, query_.sql, stream_);
    live.push_back(stream);
    for (const store::ObjectId id : live) {
      transaction_.edit_definition(id, [&](store::Definition& definition) {
        store::Source& source = *definition.kind.as<store::Source>();
        source.keeps_rows =
            !source.append_only || !explanation_.incremental || source.connector.settings.contains("table");
      });
    }
    warn_of_surprises(live);
  }

  bool would_show_new_column(store::ObjectId stream) const try {
    const auto width = [&] {
      return views::bind_query(*connection_.session().connect(), query_.sql).names.size();
    };
    const std::size_t before = width();
    const store::Transaction::Savepoint untried = transaction_.savepoint();
    transaction_.edit_definition(stream, [](store::Definition& source) {
      source.columns.push_back({"a later column", duckdb::LogicalType::VARCHAR});
    });
    const bool is_wider = binds(connection_, query_.sql) && width() > before;
    transaction_.roll_back_to(untried);
    return is_wider;
  } catch (const QueryError&) {
    return true;
  }

  void warn_of_surprises(const std::vector<store::ObjectId>& live) const {
    const auto is_timed = [&](store::ObjectId id) {
      return !transaction_.get(id)->kind().timing().event_time.empty();
    };
    const auto& options = query_.source->options;
    if (!explanation_.continuous && (options.contains("lateness") || options.contains("event_time")))
      connection_.warn("the query's changes are given with _weight, since it is " + explanation_.reasons);
    if (live.size() > 1 && std::ranges::none_of(live, is_timed) && sql_.find("ASOF") != std::string::npos &&
        explanation_.continuous)
      connection_.warn(
          "the ASOF join does not wait for its dimension, which has no event time; give both inputs the "
          "option event_time");
  }

  /// Creates a source, or gives it the options of this run beside what was found out about it before.
  store::ObjectId define(const std::string& name, Endpoint endpoint,
                         streams::Sample sample = streams::Sample::kStart) {
    auto& options = endpoint.options;
    if (name != stream_ && !is_live(endpoint)) options.try_emplace("mode", "fixed");
    if (const store::ObjectPtr known = transaction_.find({.name = name})) {
      const store::Kind& found = known->definition->kind;
      if (!found.timing().event_time.empty()) options.try_emplace("event_time", found.timing().event_time);
      options.try_emplace("append_only", found.is_append_only() ? "true" : "false");
      options.try_emplace("keep_rows", found.keeps_rows() ? "true" : "false");
      if (options["keep_rows"] == "true") options.try_emplace("retain_n", "1");
    }
    if (!options.contains("event_time")) {
      options.erase("lateness");
      options.erase("max_ahead");
    }
    const store::ObjectPtr before = transaction_.find({.name = name});
    streams::create_source(connection_.host(), transaction_, connector_statement({.name = name}, endpoint),
                           sample);
    const store::ObjectId id = transaction_.find({.name = name})->id;
    if (resumes_ && id != before->id)
      throw ConflictError("with these options " + name +
                          " would have to be read again; use a new checkpoint");
    return id;
  }

  void define_output() {
    sql::CreateMaterializedView view{.name = views::output_name(), .query = query_.sql};
    view.column_aliases =
        views::distinct_names(views::bind_query(*connection_.session().connect(), query_.sql).names);
    if (explanation_.continuous) {
      const auto on_error = query_.source->options.find("on_error");
      const bool skips = on_error != query_.source->options.end() && on_error->second == "skip";
      view.kind = store::ContinuousTable{.skips_failing_rows = skips, .keeps_rows = false};
    } else {
      view.kind = store::View{.history = {.versions = 1}};
    }
    if (const auto warning = connection_.views().create(transaction_, view, stream_))
      connection_.warn(*warning);
  }

  database::Connection& connection_;
  store::Transaction& transaction_;
  Query& query_;
  std::string sql_;
  std::string stream_;
  bool resumes_;
  views::Explanation explanation_;
};

}  // namespace

store::ObjectId set_up_job(database::Connection& connection, Query& query) {
  if (!query.source) throw QueryError("a query that follows or has a checkpoint needs a source");
  store::ObjectId sink = 0;
  const std::string stream = checked_stream_name(query);
  try {
    connection.run_as_one([&] { sink = JobBuilder(connection, query).build(); });
  } catch (const QueryError& error) {
    rethrow_naming_stream(error, stream);
  }
  return sink;
}

}  // namespace deltaic::jobs
