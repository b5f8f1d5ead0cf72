#include "streams/sources/sources.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/formats/record_walker.hpp"
#include "connectors/plugins/registry.hpp"
#include "connectors/postgres/postgres_database.hpp"
#include "sql/alter.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/passing_rows.hpp"
#include "streams/host/addresses.hpp"
#include "streams/host/open.hpp"
#include "streams/sources/database_links.hpp"
#include "streams/sources/sampling.hpp"
#include "streams/sources/source_change.hpp"
#include "streams/sources/source_reader.hpp"
#include "streams/sources/superseded.hpp"
#include "streams/sources/table_copy.hpp"
#include "streams/sources/widening.hpp"
#include "views/irreplaceable.hpp"
#include "views/job_notes.hpp"
#include "views/readers.hpp"
#include "views/view_program.hpp"

namespace deltaic::streams {
namespace {

using connectors::SourceSettings;

/// Has DuckDB bind a list of columns, as those of a table that is dropped again.
store::Definition bind_columns(Host& host, store::Transaction& transaction, const store::Name& source,
                               const std::string& columns) {
  const store::Name scratch{.name = "columns of " + source.to_string()};
  sql::run(host.session().user(), "CREATE TABLE " + sql::qualified(scratch) + " " + columns);
  const store::ObjectPtr table = transaction.find(scratch);
  transaction.drop(table->id);
  const auto has_default = [](const store::Column& column) { return !column.default_sql.empty(); };
  if (!table->definition->checks.empty() || std::ranges::any_of(table->definition->columns, has_default))
    throw QueryError(source.to_string() +
                     ": the columns of a source take no DEFAULT or CHECK; use a view for that");
  return *table->definition;
}

duckdb::LogicalType bind_type(Host& host, const store::Name& source, const std::string& text) {
  duckdb::LogicalType type;
  const views::ReadingScope reading(host.session().user());
  try {
    type = duckdb::TransformStringToLogicalType(text, host.context());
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
store::Definition describe_source(Host& host, store::Transaction& transaction,
                                  const sql::CreateConnector& statement) {
  store::Definition source{store::Source{connector_at(transaction, statement.uri)}, statement.name};
  const bool has_own_types = connectors::is_postgres(statement.uri);
  if (const auto names = has_own_types ? names_without_types(statement.columns) : std::nullopt) {
    source.kind.connector()->settings["columns"] = *names;
  } else if (!statement.columns.empty()) {
    const store::Definition table = bind_columns(host, transaction, statement.name, statement.columns);
    source.columns = table.columns;
    source.sql = statement.columns;
    for (const std::size_t column : table.primary_key) {
      std::string& key = source.kind.connector()->settings["key"];
      key += (key.empty() ? "" : ",") + table.columns[column].name;
    }
  }
  for (const sql::Option& option : statement.options) sql::set_option(source.kind, source.name, option);
  connectors::choose_connector(source);
  const SourceSettings settings = SourceSettings::of(source);
  source.kind.as<store::Source>()->append_only &= settings.only_adds_rows();
  return source;
}

void apply_types_and_key(Host& host, store::Definition& source) {
  const SourceSettings settings = SourceSettings::of(source);
  if (settings.format == connectors::InputFormat::kStore) return store::check_time_options(source);
  for (const auto& [name, text] : settings.types) {
    store::Column& column = source.columns[require_column(source, name, "type")];
    const duckdb::LogicalType type = bind_type(host, source.name, text);
    if (std::exchange(column.type, type) != type) column.backfill.clear();
  }
  if (settings.reads_database()) return store::check_time_options(source);
  if (!settings.shard_key.empty()) source.shard_key = sql::shard_key_named(source, settings.shard_key);
  source.primary_key.clear();
  for (const std::string& name : settings.key) {
    const std::size_t column = require_column(source, name, "key");
    if (std::ranges::count(source.primary_key, column) > 0)
      throw QueryError(source.name.to_string() + ": key names " + name + " twice");
    source.primary_key.push_back(column);
    source.columns[column].not_null = true;
  }
  if (!settings.order_by.empty()) require_column(source, settings.order_by, "order_by");
  store::check_time_options(source);
}

/// Also forgets the times of a column that is no longer the event time.
void set_place(store::Transaction& transaction, const store::Object& before, std::string bookmark) {
  SourceState state = SourceState::of(before);
  state.bookmark = std::move(bookmark);
  const store::ObjectPtr source = transaction.find(before.definition->name);
  if (source->kind().timing().event_time != before.kind().timing().event_time) state.latest.clear();
  if (source->id != before.id || state.encode() != before.progress.bookmark)
    state.save(transaction, source->id);
}

/// Gives a source a new definition while it keeps its rows and its place, if that is possible.
bool redefine_in_place(Host& host, store::Transaction& transaction, const store::Object& existing,
                       store::Definition wanted) {
  const store::Definition& old = *existing.definition;
  if (!keeps_the_same_rows(old, wanted) || (wanted.sql.empty() && !old.sql.empty())) return false;
  if (wanted.sql.empty()) wanted.columns = old.columns;
  if (!SourceSettings::of(old).table.empty())
    wanted.kind.as<store::Source>()->append_only = old.kind.is_append_only();
  if (!wanted.kind.timing().event_time.empty() &&
      wanted.kind.timing().event_time != old.kind.timing().event_time) {
    const auto time = wanted.find_column(wanted.kind.timing().event_time);
    if (time && !store::is_time_type(wanted.columns[*time].type)) return false;
  }
  apply_types_and_key(host, wanted);
  wanted.kind.connector()->former_uri = old.kind.connector()->former_uri;
  for (std::size_t i = 0; i < old.columns.size(); ++i) {
    const store::Column& was = old.columns[i];
    if (i >= wanted.columns.size() || wanted.columns[i].name != was.name ||
        (wanted.columns[i].not_null && !was.not_null))
      return false;
    const duckdb::LogicalType& type = wanted.columns[i].type;
    // Digits that were read as a number or a time may have been written in another way.
    const bool may_convert = store::are_alike(was.type, type) || existing.contents.timeline.has_dropped_rows;
    if (was.type != type && !(may_convert && all_values_fit(transaction, existing, i, type))) return false;
  }
  if (wanted.columns != old.columns) retype_source(host, transaction, existing.id, wanted.columns);
  transaction.edit_definition(existing.id,
                              [&](store::Definition& definition) { definition.sql = wanted.sql; });
  sql::replace_options(transaction, *transaction.get(existing.id), wanted.kind);
  return true;
}

void refuse_new_history(const store::Transaction& transaction, const store::Object& source) {
  for (const store::ObjectPtr& reader : transaction.readers_of(source.id)) {
    if (!reader->kind().is_append_only()) continue;
    throw ConflictError(source.name() + " would be read again from the start, but the " +
                        reader->kind().name() + " " + reader->name() +
                        " cannot take back its rows; if only its files have moved, use ALTER SOURCE " +
                        source.name() + " SET (uri = '...'), or else drop that first");
  }
}

[[noreturn]] void refuse_loss(const store::Object& source, const std::string& why_irreplaceable,
                              const std::string& obstacle) {
  throw ConflictError("replacing " + source.name() + " would lose rows, as " + why_irreplaceable + ", and " +
                      obstacle + "; " + views::how_to_drop(source));
}

/// Finds the columns of a source that starts with no rows, or takes them from one whose rows it is to have.
SourceState find_columns(Host& host, store::Definition& source, Sample sample, const store::Object* carried) {
  const SourceSettings settings = SourceSettings::of(source);
  SourceState state;
  if (settings.format == connectors::InputFormat::kStore) {
    StoreMirror(settings, *host.context().db).describe(source);
  } else if (settings.reads_database()) {
    connectors::TableShape shape =
        connectors::describe_postgres_table({settings, source.columns}, host.surroundings());
    source.columns = std::move(shape.columns);
    source.primary_key = std::move(shape.key);
  } else if (settings.is_plugged() && source.sql.empty() && carried == nullptr) {
    source.columns = connectors::PluginInput(settings, "", host.surroundings()).columns();
  } else if (source.columns.empty() && carried != nullptr) {
    source.columns = carried->definition->columns;
    for (store::Column& column : source.columns) column.not_null = false;
  } else if (source.columns.empty()) {
    const bool reads_all = sample == Sample::kAll || settings.mode != SourceSettings::Mode::kAppend;
    const connectors::Schema schema =
        infer_schema(settings, schema_of(source, {}), reads_all, host.surroundings());
    source.columns = schema.columns;
    state.spellings = schema.spellings;
  }
  for (const store::Column& column : connectors::metadata_columns()) {
    if (!settings.has_metadata || (source.find_column(column.name) && !source.sql.empty())) continue;
    std::erase_if(source.columns,
                  [&](const store::Column& inferred) { return inferred.name == column.name; });
    source.columns.push_back(column);
  }
  apply_types_and_key(host, source);
  return state;
}

store::ObjectId put_in_place(store::Transaction& transaction, const store::Object& existing,
                             store::Definition source) {
  transaction.edit_definition(existing.id, [](store::Definition& old) { old.name.name.clear(); });
  const store::ObjectId id = transaction.create(std::move(source));
  transaction.replace(existing.id, id);
  return id;
}

bool has_lasting_reader(const store::Transaction& transaction, const store::Object& source) {
  return std::ranges::any_of(transaction.readers_of(source.id),
                             [](const store::ObjectPtr& reader) { return reader->kind().is_append_only(); });
}

/// Whether the rows that it has were read with other options, and are to be read again with the new ones.
bool must_read_again(const store::Transaction& transaction, const store::Object& existing,
                     const store::Definition& wanted, const std::function<bool()>& can_read_again) {
  if (reads_alike(*existing.definition, wanted) || existing.contents.position == store::Position{} ||
      SourceSettings::of(wanted).mode != SourceSettings::Mode::kAppend ||
      views::why_irreplaceable(transaction, existing, can_read_again))
    return false;
  if (!views::is_job(transaction) && !has_lasting_reader(transaction, existing)) return true;
  // The options are then the way past the record at which it has stopped.
  if (!existing.progress.error.empty()) return false;
  throw ConflictError("the rows of " + existing.name() + " were read with other options, and " +
                      (views::is_job(transaction)
                           ? "cannot be taken back; give the options of the last run, or use a new checkpoint"
                           : "a sink or insert-only table cannot take them back; drop that first, or change "
                             "them for new records alone with ALTER SOURCE " +
                                 existing.name() + " SET (...)"));
}

bool reads_database(const store::Definition& source) { return SourceSettings::of(source).reads_database(); }

/// Whether both follow a table whose connector can give all its rows again.
bool copy_tables_alike(const store::Definition& before, const store::Definition& after) {
  const auto is_mirror = [](const store::Definition& source) {
    const SourceSettings settings = SourceSettings::of(source);
    return settings.is_plugged() && settings.mode == SourceSettings::Mode::kMirror;
  };
  return (reads_database(before) && reads_database(after)) || (is_mirror(before) && is_mirror(after));
}

/// Its rows can be had again, so any change is allowed. The next snapshot stores the difference.
void redefine_table_copy(Host& host, store::Transaction& transaction, const store::Object& existing,
                         store::Definition wanted) {
  const store::Definition& old = *existing.definition;
  const bool is_as_before = wanted.sql == old.sql &&
                            wanted.kind.connector()->uri == old.kind.connector()->uri &&
                            wanted.kind.connector()->settings == old.kind.connector()->settings;
  if (!is_as_before) {
    if (wanted.sql.empty()) wanted.columns = old.columns;
    find_columns(host, wanted, Sample::kStart, nullptr);
    const bool has_rejected =
        SourceSettings::of(old).skips_bad_records && !SourceSettings::of(wanted).skips_bad_records;
    if (wanted.columns != old.columns || has_rejected || !reads_database(wanted)) {
      reshape_source(transaction, existing.id, {wanted.columns, wanted.primary_key});
      SourceState state = SourceState::of(existing);
      (reads_database(wanted) ? state.table_mark : state.bookmark).clear();
      state.save(transaction, existing.id);
    }
    transaction.edit_definition(existing.id,
                                [&](store::Definition& definition) { definition.sql = wanted.sql; });
  }
  if (wanted.kind != old.kind) sql::replace_options(transaction, *transaction.get(existing.id), wanted.kind);
  if (!is_as_before && reads_database(wanted)) link_source(host, transaction, existing.id);
}

/// In this order of preference, the source goes on as it is, is read again, or carries its rows over.
void replace_source(Host& host, store::Transaction& transaction, const store::Object& existing,
                    store::Definition source, Sample sample) {
  const auto can_read_again = [&] { return can_be_read_again(host, existing); };
  const std::optional<std::string> bookmark = bookmark_at(existing, source, false);
  const bool is_at_other_files = SourceSettings::of(source).reads_files() &&
                                 source.kind.connector()->uri != existing.kind().connector()->uri;
  // Other files give other rows, unless the old ones are needed.
  const bool goes_on = bookmark && (!is_at_other_files || has_lasting_reader(transaction, existing) ||
                                    views::why_irreplaceable(transaction, existing, can_read_again));
  if (goes_on && !must_read_again(transaction, existing, source, can_read_again) &&
      redefine_in_place(host, transaction, existing, source))
    return set_place(transaction, existing, *bookmark);

  const std::optional<std::string> why = views::why_irreplaceable(transaction, existing, can_read_again);
  if (why && SourceSettings::of(source).order_by != SourceSettings::of(*existing.definition).order_by)
    refuse_loss(existing, *why, "another order_by needs all the records again");
  if (why && !bookmark) {
    const bool may_have_moved =
        is_at_other_files && SourceSettings::of(source).mode == SourceSettings::Mode::kAppend;
    refuse_loss(existing, *why,
                "it could not go on from where it is" +
                    (may_have_moved ? "; ALTER SOURCE " + existing.name() +
                                          " SET (uri = '...') keeps them and reads on there"
                                    : ""));
  }
  refuse_new_history(transaction, existing);
  const SourceState state = find_columns(host, source, sample, why ? &existing : nullptr);
  const store::ObjectId id = put_in_place(transaction, existing, std::move(source));
  if (!why) {
    sql::drop_side_tables(transaction, existing.id);
    return state.save(transaction, id);
  }
  try {
    carry_rows(transaction, existing, id);
  } catch (const ConflictError& error) {
    refuse_loss(existing, *why, std::string("they do not fit the new definition: ") + error.what());
  }
  set_place(transaction, existing, *bookmark);
}

}  // namespace

std::optional<std::string> names_without_types(const std::string& list) {
  std::string names;
  for (std::string name :
       duckdb::StringUtil::Split(list.empty() ? "" : list.substr(1, list.size() - 2), ',')) {
    duckdb::StringUtil::Trim(name);
    const bool is_quoted = name.size() > 2 && name.starts_with('"') && name.find('"', 1) == name.size() - 1;
    if (!is_quoted && name.find_first_of(" \t\r\n\"") != std::string::npos) return std::nullopt;
    names += (names.empty() ? "" : ", ") + (is_quoted ? name.substr(1, name.size() - 2) : name);
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

bool can_be_read_again(Host& host, const store::Object& source) {
  const SourceSettings settings = SourceSettings::of(*source.definition);
  return connectors::open_input(settings, input_bookmark(source), host.surroundings())->can_repeat();
}

void create_source(Host& host, store::Transaction& transaction, const sql::CreateConnector& statement,
                   Sample sample) {
  const store::ObjectPtr existing = transaction.find(statement.name);
  if (existing && statement.if_not_exists) return;
  if (existing && !(statement.or_replace && existing->definition->is_source())) {
    throw QueryError(existing->name() + " already exists as a " + existing->kind().name() +
                     (existing->definition->is_source() ? "; use CREATE OR REPLACE"
                                                        : "; drop it first, or choose another name"));
  }
  store::Definition source = describe_source(host, transaction, statement);
  advise_on_secrets(host, source);
  const bool needs_link = reads_database(source);
  if (existing && copy_tables_alike(*existing->definition, source))
    return redefine_table_copy(host, transaction, *existing, std::move(source));
  if (existing) {
    replace_source(host, transaction, *existing, std::move(source), sample);
  } else {
    const SourceState state = find_columns(host, source, sample, nullptr);
    state.save(transaction, transaction.create(std::move(source)));
  }
  if (needs_link) link_source(host, transaction, transaction.find(statement.name)->id);
}

void alter_source(Host& host, store::Transaction& transaction, const store::Object& source,
                  const std::vector<sql::Option>& options) {
  const store::Definition& before = *source.definition;
  store::Definition after = before;
  for (const sql::Option& option : options) {
    if (option.name != "uri") {
      sql::set_option(after.kind, after.name, option);
      continue;
    }
    store::Connector moved = connector_at(transaction, option.value.IsNull() ? "" : option.value.ToString());
    moved.settings.merge(after.kind.connector()->settings);
    *after.kind.connector() = std::move(moved);
  }
  connectors::choose_connector(after);
  if (copy_tables_alike(before, after)) {
    advise_on_secrets(host, after);
    return redefine_table_copy(host, transaction, source, std::move(after));
  }
  const std::optional<std::string> bookmark = bookmark_at(source, after, true);
  if (!bookmark || !keeps_the_same_rows(before, after) ||
      SourceSettings::of(before).types != SourceSettings::of(after).types ||
      before.kind.is_append_only() != after.kind.is_append_only()) {
    throw QueryError(
        source.name() +
        ": this option decides which rows a source has; change it with CREATE OR REPLACE SOURCE");
  }
  if (const SourceSettings settings = SourceSettings::of(after); settings.table.empty())
    after.kind.as<store::Source>()->append_only &= settings.only_adds_rows();
  advise_on_secrets(host, after);
  sql::replace_options(transaction, source, after.kind);
  set_place(transaction, source, *bookmark);
}

}  // namespace deltaic::streams
