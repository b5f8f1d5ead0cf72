#include "engine/streams/sources.hpp"

#include "connectors/formats/record_walker.hpp"
#include "connectors/uri.hpp"
#include "engine/readers.hpp"
#include "engine/streams/connections.hpp"
#include "engine/streams/sampling.hpp"
#include "engine/streams/widening.hpp"
#include "engine/view_program.hpp"
#include "sql/alter.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "store/event_time.hpp"
#include "store/exact_cast.hpp"
#include "store/passing_rows.hpp"

namespace deltaic::engine {
namespace {

using connectors::SourceSettings;

/// Has DuckDB bind a list of columns, as those of a table that is dropped again.
store::Definition bind_columns(Session& session, store::Transaction& transaction, const store::Name& source,
                               const std::string& columns) {
  const store::Name scratch{.name = "columns of " + source.to_string()};
  sql::run(session.database().user(), "CREATE TABLE " + sql::qualified(scratch) + " " + columns);
  const store::ObjectPtr table = transaction.find(scratch);
  transaction.drop(table->id);
  const auto has_default = [](const store::Column& column) { return !column.default_sql.empty(); };
  if (!table->definition->checks.empty() || std::ranges::any_of(table->definition->columns, has_default))
    throw QueryError(source.to_string() +
                     ": the columns of a source take no DEFAULT or CHECK; use a view for that");
  return *table->definition;
}

duckdb::LogicalType bind_type(Session& session, const store::Name& source, const std::string& text) {
  duckdb::LogicalType type;
  const ReadingScope reading(session.database().user());
  try {
    type = duckdb::TransformStringToLogicalType(text, session.context());
  } catch (const duckdb::Exception&) {
    throw QueryError(source.to_string() + ": " + text + " is not a type");
  }
  return type;
}

std::size_t require_column(const store::Definition& source, const std::string& column, const char* option) {
  if (const auto found = source.find_column(column)) return *found;
  std::string names;
  for (const store::Column& known : source.columns) names += (names.empty() ? "" : ", ") + known.name;
  throw QueryError(source.name.to_string() + ": " + option + " names " + column + ", but the columns are " +
                   names);
}

/// All but the columns that are to be inferred, and the key.
store::Definition describe_source(Session& session, store::Transaction& transaction,
                                  const sql::CreateConnector& statement) {
  store::Definition source{.name = statement.name};
  source.options = {.append_only = true,
                    .connector = store::Connector{connectors::absolute_uri(statement.uri)}};
  if (!statement.columns.empty()) {
    const store::Definition table = bind_columns(session, transaction, statement.name, statement.columns);
    source.columns = table.columns;
    source.sql = statement.columns;
    for (const std::size_t column : table.primary_key) {
      std::string& key = source.options.connector->settings["key"];
      key += (key.empty() ? "" : ",") + table.columns[column].name;
    }
  }
  for (const sql::Option& option : statement.options)
    sql::set_option(source.options, source.name, source.kind, option);
  const SourceSettings settings = SourceSettings::of(source);
  source.options.append_only &= settings.key.empty() && settings.mode == SourceSettings::Mode::kAppend;
  return source;
}

void apply_types_and_key(Session& session, store::Definition& source) {
  const SourceSettings settings = SourceSettings::of(source);
  if (settings.format == connectors::InputFormat::kStore) return store::check_time_options(source);
  for (const auto& [column, type] : settings.types)
    source.columns[require_column(source, column, "type")].type = bind_type(session, source.name, type);
  source.primary_key.clear();
  for (const std::string& name : settings.key) {
    const std::size_t column = require_column(source, name, "key");
    if (std::ranges::count(source.primary_key, column) > 0)
      throw QueryError(source.name.to_string() + ": key names " + name + " twice");
    source.primary_key.push_back(column);
    source.columns[column].not_null = true;
  }
  store::check_time_options(source);
}

bool reads_the_same(const store::Definition& before, const store::Definition& after) {
  const SourceSettings old = SourceSettings::of(before);
  const SourceSettings next = SourceSettings::of(after);
  // The cursor of a mirror tells whether another address has the same table, and if not, only the difference
  // is stored.
  if (!old.table.empty() || !next.table.empty()) return !old.table.empty() && !next.table.empty();
  // A topic's id tells whether other brokers have the same one.
  const bool is_same_topic = connectors::is_kafka(old.uri) && connectors::is_kafka(next.uri) &&
                             connectors::stream_name(old.uri) == connectors::stream_name(next.uri);
  return (old.uri == next.uri || is_same_topic) && old.key == next.key && old.mode == next.mode &&
         old.has_metadata == next.has_metadata &&
         (old.format == connectors::InputFormat::kDebezium) ==
             (next.format == connectors::InputFormat::kDebezium);
}

/// Gives a source a new definition while it keeps its rows and its place, if that is possible.
bool redefine_in_place(Session& session, store::Transaction& transaction, const store::Object& existing,
                       store::Definition wanted) {
  const store::Definition& old = *existing.definition;
  if (!reads_the_same(old, wanted) || (wanted.sql.empty() && !old.sql.empty())) return false;
  if (wanted.sql.empty()) wanted.columns = old.columns;
  if (!SourceSettings::of(old).table.empty()) wanted.options.append_only = old.options.append_only;
  if (!wanted.options.event_time.empty() && wanted.options.event_time != old.options.event_time) {
    const auto time = wanted.find_column(wanted.options.event_time);
    if (time && !store::is_time_type(wanted.columns[*time].type)) return false;
  }
  apply_types_and_key(session, wanted);
  for (std::size_t i = 0; i < old.columns.size(); ++i) {
    const store::Column& was = old.columns[i];
    if (i >= wanted.columns.size() || wanted.columns[i].name != was.name ||
        (wanted.columns[i].not_null && !was.not_null))
      return false;
    const duckdb::LogicalType& type = wanted.columns[i].type;
    // Digits that were read as a number or a time may have been written in another way.
    const bool may_convert = store::are_alike(was.type, type) || existing.contents.timeline.has_dropped_rows;
    if (was.type != type && !(may_convert && store::values_fit(transaction, existing, i, type))) return false;
  }
  if (wanted.columns != old.columns) retype_source(session, transaction, existing.id, wanted.columns);
  transaction.edit_definition(existing.id,
                              [&](store::Definition& definition) { definition.sql = wanted.sql; });
  sql::replace_options(transaction, *transaction.get(existing.id), wanted.options);
  return true;
}

void refuse_starting_again(const store::Transaction& transaction, const store::Object& source) {
  for (const store::ObjectPtr& reader : transaction.readers_of(source.id)) {
    if (!reader->definition->options.append_only) continue;
    throw ConflictError(source.name() + " would be read again from the start, but the " +
                        reader->kind_name() + " " + reader->name() +
                        " cannot take back its rows; drop that first");
  }
}

}  // namespace

void create_source(Session& session, store::Transaction& transaction, const sql::CreateConnector& statement,
                   Sample sample) {
  const store::ObjectPtr existing = transaction.find(statement.name);
  if (existing && statement.if_not_exists) return;
  if (existing && !(statement.or_replace && existing->definition->is_source())) {
    throw QueryError(existing->name() + " already exists as a " + existing->kind_name() +
                     (existing->definition->is_source() ? "; use CREATE OR REPLACE"
                                                        : "; drop it first, or choose another name"));
  }
  store::Definition source = describe_source(session, transaction, statement);
  if (existing && redefine_in_place(session, transaction, *existing, source)) return;
  if (existing) refuse_starting_again(transaction, *existing);

  const SourceSettings settings = SourceSettings::of(source);
  SourceState state;
  if (settings.format == connectors::InputFormat::kStore) {
    StoreMirror(settings).describe(source);
  } else if (source.columns.empty()) {
    const bool reads_all = sample == Sample::kAll || settings.mode != SourceSettings::Mode::kAppend;
    const connectors::Schema schema =
        infer_schema(settings, schema_of(source, {}), reads_all, session.connections().surroundings());
    source.columns = schema.columns;
    state.spellings = schema.spellings;
  }
  for (const store::Column& column : connectors::metadata_columns()) {
    if (!settings.has_metadata || (source.find_column(column.name) && !source.sql.empty())) continue;
    std::erase_if(source.columns,
                  [&](const store::Column& inferred) { return inferred.name == column.name; });
    source.columns.push_back(column);
  }
  apply_types_and_key(session, source);
  if (existing)
    transaction.edit_definition(existing->id, [](store::Definition& old) { old.name.name.clear(); });
  const store::ObjectId id = transaction.create(std::move(source));
  if (existing) transaction.replace(existing->id, id);
  state.save(transaction, id);
}

void check_altered_source(const store::Definition& before, const store::Definition& after) {
  if (reads_the_same(before, after) && SourceSettings::of(before).types == SourceSettings::of(after).types &&
      before.options.append_only == after.options.append_only) {
    return;
  }
  throw QueryError(before.name.to_string() +
                   ": this option decides which rows a source has; change it with CREATE OR REPLACE SOURCE");
}

void load_look_ups(Session& session, store::Transaction& transaction, const std::string& query) {
  const auto is_source = [](const auto& object) { return object.second->definition->is_source(); };
  if (std::ranges::none_of(transaction.objects(), is_source)) return;
  const std::vector<store::ObjectId> inputs = bind_query(*session.database().connect(), query).objects;
  if (std::ranges::all_of(inputs,
                          [&](store::ObjectId id) { return transaction.get(id)->contents.rows == 0; }))
    return;
  for (const store::ObjectId id : inputs) {
    const store::ObjectPtr input = transaction.get(id);
    if (!input->definition->is_source() || !input->definition->options.event_time.empty() ||
        SourceState::of(*input).has_been_read)
      continue;
    SourceReader& reader = session.connections().source(*input);
    for (bool looks = true; !reader.read(transaction, looks).is_at_end;) looks = false;
    store::write_passing_rows(transaction, id);
  }
}

}  // namespace deltaic::engine
