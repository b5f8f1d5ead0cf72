#include "streams/sinks/sinks.hpp"

#include <set>

#include "connectors/avro/avro_writer.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/files/listing.hpp"
#include "connectors/files/open_file.hpp"
#include "connectors/plugins/plugin_output.hpp"
#include "connectors/plugins/registry.hpp"
#include "connectors/postgres/pg_copy_text.hpp"
#include "connectors/postgres/postgres_database.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "streams/host/addresses.hpp"
#include "streams/sinks/owed_rows.hpp"
#include "views/readers.hpp"
#include "views/view_notes.hpp"
#include "views/views.hpp"

namespace deltaic::streams {
namespace {

using connectors::SinkSettings;

std::string avro_schema_of(const store::Definition& input) {
  std::vector<std::string> names;
  for (const store::Column& column : input.columns) names.push_back(column.name);
  return connectors::avro_schema_for("Value", names, input.types());
}

/// Why a sink cannot write this input, or empty.
std::string obstacle_to(Host& host, const store::Definition& sink, const store::Object& input) {
  const SinkSettings settings = SinkSettings::of(sink);
  const store::Kind& kind = input.definition->kind;
  for (const std::string& column : settings.key) {
    if (!input.definition->find_column(column))
      return "its key names " + column + ", which " + input.name() + " does not have";
  }
  if (!settings.key.empty() && input.is_on_shards() && kind.is_append_only() &&
      !input.definition->has_reliable_key())
    return "the rows that come to " + input.name() +
           " together have no order over its shards, so a key's last row is not known; let the sink read a "
           "materialized view that picks it";
  for (const std::string& column : settings.partition_by) {
    if (!input.definition->find_column(column))
      return "partition_by names " + column + ", which " + input.name() + " does not have";
  }
  for (const store::Column& column : input.definition->columns) {
    if (settings.format == connectors::OutputFormat::kPostgres && !connectors::postgres_type_for(column.type))
      return column.name + " has nanoseconds, which PostgreSQL would round; cast it to another type";
  }
  try {
    if (settings.format == connectors::OutputFormat::kAvro) avro_schema_of(*input.definition);
  } catch (const InputError& error) {
    return error.what();
  }
  if (settings.partition_by.size() >= input.definition->columns.size())
    return "partition_by leaves no column for the files";
  if (settings.replaces_all)
    return kind.keeps_rows() ? "" : input.name() + " does not keep its rows, so only a folder can take them";
  const char* added = settings.has_weights ? "_weight" : "_deleted";
  if ((settings.has_weights || !settings.key.empty()) && input.definition->find_column(added))
    return input.name() + " has a column named " + added;
  if (kind.timing().expire_after != 0 && !kind.is_append_only())
    return "rows that expire from " + input.name() +
           " leave no history; let the sink read a materialized view of it";
  return settings.is_plugged()
             ? connectors::obstacle_to_plugin(settings, input.definition->columns, host.context())
             : "";
}

bool would_read(Host& host, const store::Object& source, const SinkSettings& sink) {
  auto settings = connectors::SourceSettings::of(*source.definition);
  if (sink.format == connectors::OutputFormat::kPostgres)
    return settings.reads_database() && connectors::reads_postgres_sink(settings, sink, host.surroundings());
  if (settings.is_plugged())
    return settings.uri == sink.uri && settings.plugin.options["table"] == sink.table;
  std::string file = sink.uri;
  for (const std::string& column : sink.partition_by) file += "/" + column + "=0";
  if (sink.writes_parts) file += "/part-0.parquet";
  const std::string& uri = source.kind().connector()->uri;
  return connectors::would_list(uri, sink.uri) || connectors::would_list(uri, file);
}

bool writes_the_same(const store::Definition& before, const store::Definition& after) {
  const auto essence = [](const store::Definition& sink) {
    SinkSettings settings = SinkSettings::of(sink);
    const std::string place = connectors::is_kafka(settings.uri)
                                  ? "topic " + connectors::stream_name(settings.uri)
                              : settings.is_plugged() ? settings.uri + " " + settings.table
                              // What it has noted there tells whether another address has the same table.
                              : settings.keeps_a_table() ? "table " + settings.table
                                                         : settings.uri;
    if (settings.uri == connectors::kStandardStream) settings.format = {};
    return std::tuple(place, settings.format, settings.plugin.name, settings.mirrors, settings.replaces_all,
                      settings.partition_by, settings.key, settings.has_weights,
                      settings.kafka["transactional.id"], sink.dependencies);
  };
  return essence(before) == essence(after);
}

/// A sink that starts again writes every row, which it cannot do behind those that it wrote before.
void refuse_written_file(const store::Object& sink, const std::string& uri, const std::string& cause) {
  if (uri != sink.kind().connector()->uri || !uri.starts_with('/') || uri == "/dev/stdout") return;
  const auto file = connectors::status_of(uri);
  if (file && (file->is_folder ? !std::filesystem::is_empty(uri) : file->is_regular && file->size > 0)) {
    throw ConflictError(cause + " the sink " + sink.name() + " starts again, but " +
                        connectors::shown_path(uri) + " is not empty; remove it, or name another");
  }
}

/// A new sink goes by its input's own query, so that its format does not hang on other definitions. One that
/// `has_plain_rows` already goes on for as long as it can.
bool only_grows(Host& host, store::Transaction& transaction, const store::Object& input,
                bool has_plain_rows) {
  return input.kind().is_append_only() || (input.category() == store::Category::kMaterializedView &&
                                           host.views().only_grows(transaction, input.id, has_plain_rows));
}

bool writes_plain_rows(const store::Object& sink) {
  const SinkSettings settings = SinkSettings::of(*sink.definition);
  return !settings.has_weights && settings.key.empty() && !settings.replaces_all;
}

/// Gives the views the columns that their next refresh will, and for plain rows also the rows.
std::string try_new_plans(Host& host, store::Transaction& transaction, const store::Object& sink,
                          const std::vector<store::ObjectId>& views) {
  try {
    for (const store::ObjectId view : views) host.views().replan(transaction, view);
    if (!writes_plain_rows(sink)) return {};
    for (const store::ObjectId view : views) host.views().refresh(transaction, view, false);
  } catch (const ConflictError& error) {
    return error.what();
  } catch (const QueryError&) {  // NOLINT(bugprone-empty-catch): the next refresh reports a failing row.
  }
  return {};
}

/// A source takes new columns from its records, and no statement could be refused for that.
bool gains_columns_by_itself(const store::Object& input, const store::Object& before) {
  return input.definition->is_source() && input.definition->sql == before.definition->sql;
}

store::Position written_until(const store::Object& sink, const SinkState& state) {
  const store::Position& cursor = sink.progress.cursors.front().position;
  return cursor == store::Position{} && state.shipment ? state.shipment->stop : cursor;
}

/// Whether the input can still tell what has happened since the rows that the sink has written.
bool knows_the_change(const store::Object& sink, const SinkState& state, const store::Object& input) {
  const store::Position since = written_until(sink, state);
  return input.id == sink.progress.cursors.front().input &&
         (!has_written(sink, state) || input.has_only_grown_since(since) || input.has_history_since(since));
}

/// Why the sink's copy could not be kept equal to its input as that is now, or empty.
std::string obstacle_after(Host& host, store::Transaction& transaction, const store::Object& sink,
                           const SinkState& state, const store::Snapshot& before) {
  const store::ObjectPtr input = transaction.get(sink.definition->dependencies.front());
  const SinkSettings settings = SinkSettings::of(*sink.definition);
  const store::ObjectPtr former = before.objects.find(sink.progress.cursors.front().input);
  if (settings.replaces_all || (settings.keeps_a_table() && !(former && has_let_rows_go(*former))))
    return obstacle_to(host, *sink.definition, *input);
  const bool is_new = !has_written(sink, state);
  const store::Position since = written_until(sink, state);
  const bool has_only_grown = input->has_only_grown_since(since);
  if (!knows_the_change(sink, state, *input)) return "it could not take back the rows that it has written";
  if (std::string obstacle = obstacle_to(host, *sink.definition, *input); !obstacle.empty()) return obstacle;

  const std::size_t layout = state.layout.value_or(state.shipment ? state.shipment->layout : 0);
  const auto old = before.objects.find(input->id);
  if (!old) return {};
  if (writes_plain_rows(sink)) {
    if (!only_grows(host, transaction, *input, true) ||
        (!is_new && !has_only_grown && input->has_deletes_since(since)))
      return "rows could leave " + input->name() +
             ", which plain rows cannot say, unlike a key or weights = true";
    if (!is_new && has_gained_values(*input, layout))
      return "it has written its rows without the new column's default, and plain rows cannot be corrected";
  }
  if (settings.writes_parts) return {};
  const bool is_wider = input->definition->columns.size() > old->definition->columns.size();
  if (settings.format == connectors::OutputFormat::kCsv && state.has_started && is_wider &&
      !gains_columns_by_itself(*input, *old))
    return "its file has a header without the new column";
  if (settings.format == connectors::OutputFormat::kAvro && !connectors::is_kafka(settings.uri) &&
      state.has_started && avro_schema_of(*input->definition) != avro_schema_of(*old->definition) &&
      !gains_columns_by_itself(*input, *old))
    return "its file has a header with the old schema";
  return {};
}

void refuse_repeated_key(const store::Transaction& transaction, const store::Object& sink) {
  if (SinkSettings::of(*sink.definition).key.empty()) return;
  const std::string key =
      OwedRows(transaction, sink, next_shipment(transaction, sink, std::nullopt)).repeated_key();
  if (key.empty()) return;
  throw ConflictError(sink.name() + ": several rows of " +
                      transaction.get(sink.progress.cursors.front().input)->name() + " have the key " + key +
                      "; name a key that is unique, or set weights = true");
}

/// Whether both write one place, in which the new one can replace what the old one wrote.
bool can_take_over(const SinkSettings& old, const SinkSettings& next) {
  return old.uri == next.uri && old.table == next.table && old.plugin.name == next.plugin.name &&
         (next.keeps_a_table() || (old.replaces_all && next.replaces_all));
}

}  // namespace

/// Those rows would go round for ever.
void refuse_loop(Host& host, const store::Transaction& transaction, const store::Definition& sink) {
  const SinkSettings settings = SinkSettings::of(sink);
  std::set<store::ObjectId> seen;
  for (std::vector<store::ObjectId> left = sink.dependencies; !left.empty();) {
    const store::ObjectPtr object = transaction.get(left.back());
    left.pop_back();
    if (object->definition->is_source() && would_read(host, *object, settings)) {
      throw QueryError("a sink cannot write to " +
                       (!settings.table.empty() ? settings.table : connectors::shown_path(settings.uri)) +
                       ", since its source " + object->name() +
                       " would read those rows again; name another place");
    }
    for (const store::ObjectId id : object->definition->dependencies) {
      if (seen.insert(id).second) left.push_back(id);
    }
  }
}

void owe_all_again(store::Transaction& transaction, store::ObjectId id) {
  const store::ObjectPtr sink = transaction.get(id);
  SinkState{SinkState::of(transaction, *sink).bookmark}.save(transaction, id);
  transaction.edit_progress(id, [&](store::Progress& progress) {
    progress.cursors = {{sink->definition->dependencies.front()}};
    // Its keys are counted anew.
    progress.fingerprint = 0;
    progress.indexes.clear();
  });
}

void create_sink(Host& host, store::Transaction& transaction, const sql::CreateConnector& statement) {
  const store::ObjectPtr existing = transaction.find(statement.name, store::Category::kSink);
  if (existing && statement.if_not_exists) return;
  if (existing && !statement.or_replace)
    throw QueryError("the sink " + existing->name() + " already exists; use CREATE OR REPLACE");
  const store::ObjectPtr input = sql::require_rows(transaction, statement.input.value());
  store::Definition sink{.kind = store::Sink{sink_connector_at(transaction, statement.uri)},
                         .name = statement.name,
                         .dependencies = {input->id}};
  for (const sql::Option& option : statement.options) sql::set_option(sink.kind, sink.name, option);

  connectors::choose_connector(sink);
  auto& settings = sink.kind.connector()->settings;
  if (statement.uri.ends_with('/') && !connectors::is_postgres(statement.uri) &&
      !connectors::is_http(statement.uri) && !settings.contains(connectors::kConnectorSetting))
    settings.insert({{"format", "parquet"}, {"mode", "append"}});
  const SinkSettings given = SinkSettings::of(sink);
  refuse_loop(host, transaction, sink);
  advise_on_secrets(host, sink);
  if (!given.replaces_all && !given.keeps_a_table() && !settings.contains("key") &&
      !settings.contains("weights")) {
    const bool goes_on = existing && existing->kind().connector()->uri == sink.kind.connector()->uri &&
                         existing->definition->dependencies == sink.dependencies;
    if ((goes_on && SinkSettings::of(*existing->definition).has_weights) ||
        !only_grows(host, transaction, *input, goes_on && writes_plain_rows(*existing)))
      settings["weights"] = "true";
    if (goes_on && writes_plain_rows(*existing) && settings.contains("weights")) {
      refuse_written_file(*existing, sink.kind.connector()->uri,
                          "rows could now leave " + input->name() + ", which plain rows cannot say, so");
    }
  }
  if (const std::string obstacle = obstacle_to(host, sink, *input); !obstacle.empty())
    throw QueryError(sink.name.to_string() + ": " + obstacle);
  views::Settings now = views::settings_of(host.context());
  std::erase_if(now, [](const auto& each) { return each.first != "TimeZone" && each.first != "Calendar"; });
  sink.plan_notes = views::ViewNotes{.settings = now}.encode();
  if (existing && writes_the_same(*existing->definition, sink)) {
    if (!existing->definition->plan_notes.empty()) sink.plan_notes = existing->definition->plan_notes;
    // Saying it again does not make the output of a copy's original its own.
    sink.kind.connector()->home = existing->kind().connector()->home;
    return transaction.edit_definition(existing->id,
                                       [&](store::Definition& definition) { definition = sink; });
  }
  if (existing && can_take_over(SinkSettings::of(*existing->definition), given)) {
    sink.kind.connector()->home = existing->kind().connector()->home;
    transaction.edit_definition(existing->id, [&](store::Definition& definition) { definition = sink; });
    owe_all_again(transaction, existing->id);
    return refuse_repeated_key(transaction, *transaction.get(existing->id));
  }
  if (existing)
    refuse_written_file(*existing, sink.kind.connector()->uri, "with another input, key or format");
  if (existing) transaction.drop(existing->id);
  const store::ObjectId id = transaction.create(std::move(sink));
  transaction.edit_progress(id, [&](store::Progress& progress) { progress.cursors = {{input->id}}; });
  refuse_repeated_key(transaction, *transaction.get(id));
}

void check_sinks(Host& host, store::Transaction& transaction, const store::Snapshot& before) {
  for (const store::ObjectId id : views::affected_since(transaction, before)) {
    const store::ObjectPtr sink = transaction.get(id);
    if (sink->category() != store::Category::kSink) continue;
    const SinkSettings settings = SinkSettings::of(*sink->definition);
    if (settings.keeps_a_table()) refuse_loop(host, transaction, *sink->definition);
    const store::ObjectId input = sink->definition->dependencies.front();
    const std::vector<store::ObjectId> views = views::views_in_order(transaction, std::array{input});
    const auto is_unsettled = [&](store::ObjectId view) {
      const auto was = before.objects.find(view);
      return views::has_lost_its_plan(transaction, view, before) ||
             (view != input && writes_plain_rows(*sink) &&
              (!was || was->definition->sql != transaction.get(view)->definition->sql));
    };
    const bool needs_trial = std::ranges::any_of(views, is_unsettled);
    const auto old = before.objects.find(input);
    const bool is_as_before = old && old->definition == transaction.get(input)->definition;
    if (!needs_trial && is_as_before) continue;

    SinkState state = SinkState::of(transaction, *sink);
    if (!state.layout && has_written(*sink, state) && old) {
      // Format 1 did not note it.
      state.layout = old->contents.layouts->size() - 1;
      state.save(transaction, id);
    }
    const store::Transaction::Savepoint untried = transaction.savepoint();
    std::string obstacle = needs_trial ? try_new_plans(host, transaction, *sink, views) : "";
    if (obstacle.empty()) obstacle = obstacle_after(host, transaction, *sink, state, before);
    transaction.roll_back_to(untried);
    if (!obstacle.empty())
      throw ConflictError("this change would break the sink " + sink->name() + ": " + obstacle +
                          "; drop that first");
    if (is_as_before || !(settings.replaces_all || settings.keeps_a_table())) continue;
    const store::ObjectPtr now = transaction.get(input);
    const bool has_other_names = old && !has_let_rows_go(*now) &&
                                 std::ranges::mismatch(old->definition->columns, now->definition->columns, {},
                                                       &store::Column::name, &store::Column::name)
                                         .in1 != old->definition->columns.end();
    if (settings.replaces_all || has_other_names || !knows_the_change(*sink, state, *now))
      owe_all_again(transaction, id);
  }
}

}  // namespace deltaic::streams
