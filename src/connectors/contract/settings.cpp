#include "connectors/contract/settings.hpp"

#include <regex>

#include "connectors/contract/uri.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::StringUtil;

/// Takes settings out one by one, so that what is left is unknown.
class SettingsReader {
 public:
  explicit SettingsReader(const store::Definition& object)
      : name_(object.name.to_string()), left_(object.kind.connector()->settings) {}

  std::optional<std::string> text(const std::string& setting) {
    known_ += (known_.empty() ? "" : ", ") + setting;
    auto found = left_.extract(setting);
    return found ? std::optional(std::move(found.mapped())) : std::nullopt;
  }

  template <class T>
  std::optional<T> choice(const std::string& setting,
                          std::initializer_list<std::pair<const char*, T>> words) {
    const auto given = text(setting);
    if (!given) return std::nullopt;
    std::string listed;
    for (const auto& [word, value] : words) {
      if (StringUtil::CIEquals(*given, word)) return value;
      listed += (listed.empty() ? "'" : ", '") + std::string(word) + "'";
    }
    refuse(setting + " must be one of " + listed + ", not " + *given);
  }

  std::optional<bool> flag(const std::string& setting) {
    return choice<bool>(setting, {{"true", true}, {"false", false}});
  }

  std::vector<std::string> names(const std::string& setting) {
    std::vector<std::string> list = StringUtil::Split(text(setting).value_or(""), ',');
    for (std::string& name : list) StringUtil::Trim(name);
    return list;
  }

  std::optional<char> character(const std::string& setting) {
    const auto given = text(setting);
    if (!given) return std::nullopt;
    if (*given == "\\t") return '\t';
    if (given->size() != 1 || given->find_first_of("\"\r\n") == 0)
      refuse(setting + " must be one character, not " + *given);
    return given->front();
  }

  std::optional<store::Time> span(const std::string& setting) {
    const auto given = text(setting);
    if (!given) return std::nullopt;
    const auto value = duckdb::Value(*given).DefaultTryCastAs(duckdb::LogicalType::INTERVAL);
    const store::Time span = value ? duckdb::Interval::GetMicro(value->GetValue<duckdb::interval_t>()) : 0;
    if (span <= 0) refuse(setting + " must be a positive interval, such as '30 seconds', not " + *given);
    return span;
  }

  Settings with_prefix(const std::string& prefix) {
    text(prefix + "*");
    Settings found;
    std::erase_if(left_, [&](const auto& setting) {
      return setting.first.starts_with(prefix) &&
             found.emplace(setting.first.substr(prefix.size()), setting.second).second;
    });
    return found;
  }

  /// Takes a setting that messages do not list.
  std::string noted(const std::string& setting) {
    auto found = left_.extract(setting);
    return found ? std::move(found.mapped()) : "";
  }

  Settings rest() { return std::exchange(left_, {}); }

  void finish(const std::string& kind, const std::string& others) const {
    if (!left_.empty())
      refuse("a " + kind + " has no option " + left_.begin()->first + "; it has " + known_ + others);
  }

  [[noreturn]] void refuse(const std::string& why) const { throw QueryError(name_ + ": " + why); }

 private:
  std::string name_;
  Settings left_;
  std::string known_;
};

void read_spellings(SettingsReader& in, SourceSettings& source) {
  source.encoding = in.text("encoding");
  if (const auto delimiter = in.character("delimiter")) source.delimiter = delimiter;
  source.escape = in.choice<char>("escape", {{"\"", '"'}, {"\\", '\\'}});
  source.has_header = in.flag("header");
  source.null_cells = in.names("nullstr");
  source.decimal_separator = in.choice<char>("decimal_separator", {{".", '.'}, {",", ','}});
  source.date_order = in.choice<DateOrder>(
      "date_order",
      {{"dmy", DateOrder::kDayFirst}, {"mdy", DateOrder::kMonthFirst}, {"ymd", DateOrder::kYearFirst}});
  source.has_decimals_as_text = in.choice<bool>("decimal_handling", {{"precise", false}, {"string", true}});
  source.epoch_scale = in.choice<int>("epoch_unit", {{"s", 9}, {"ms", 6}, {"us", 3}, {"ns", 0}});
}

RegistrySettings read_registry(SettingsReader& in, const std::string& uri) {
  RegistrySettings registry{in.text("schema_registry").value_or(""),
                            in.text("schema_registry.user").value_or(""),
                            in.text("schema_registry.password").value_or("")};
  if (registry.address.find('@') != std::string::npos)
    in.refuse(
        "schema_registry takes no user name or password; set schema_registry.user and "
        "schema_registry.password");
  if (!registry.address.empty() && !is_http(registry.address))
    in.refuse("schema_registry must start with http:// or https://");
  if (!registry.address.empty() && !is_kafka(uri)) in.refuse("schema_registry is for Kafka topics only");
  return registry;
}

void read_store_settings(SettingsReader& in, SourceSettings& source, const store::Kind& kind) {
  source.table = in.text("table").value_or("");
  source.token = in.text("token").value_or("");
  in.finish("source with format = 'deltaic'",
            ", event_time, lateness, max_ahead, watermark, expire_after, retain_n and retain_t");
  if (source.table.empty()) in.refuse("format = 'deltaic' needs the option table");
  if (is_kafka(source.uri) || source.uri == kStandardStream || has_other_scheme(source.uri))
    in.refuse("a store is read from its folder or its HTTP address");
  if (!source.declared.empty() || !kind.keeps_rows())
    in.refuse("a mirror has the columns and the rows of its original");
}

void read_database_settings(SettingsReader& in, SourceSettings& source, const store::Kind& kind) {
  source.format = InputFormat::kPostgres;
  source.mode = SourceSettings::Mode::kMirror;
  source.new_columns = SourceSettings::NewColumns::kIgnore;
  source.table = in.text("table").value_or("");
  source.password = in.text("password").value_or("");
  source.chosen = in.names("columns");
  source.key = in.names("key");
  source.types = in.with_prefix("type.");
  source.skips_bad_records = in.choice<bool>("on_error", {{"fail", false}, {"skip", true}}).value_or(false);
  in.finish("PostgreSQL source", ", event_time, lateness, max_ahead, retain_n and retain_t");
  if (source.table.empty()) in.refuse("a PostgreSQL source needs the option table, such as 'public.orders'");
  if (!kind.keeps_rows() || kind.timing().expire_after != 0)
    in.refuse("a PostgreSQL source has the rows of its table, so it takes no keep_rows or expire_after");
  if (!source.declared.empty() && !(source.types.empty() && source.chosen.empty()))
    in.refuse("a list of columns with their types takes no columns or type.*");
}

void read_table_settings(SettingsReader& in, SinkSettings& sink) {
  sink.format = OutputFormat::kPostgres;
  sink.mirrors = true;
  sink.table = in.text("table").value_or("");
  sink.password = in.text("password").value_or("");
  sink.key = in.names("key");
  // A table has no column for them, and takes weighted rows whenever it has no key.
  in.flag("weights");
  sink.has_weights = sink.key.empty();
  in.finish("PostgreSQL sink", "");
  if (sink.table.empty()) in.refuse("a PostgreSQL sink needs the option table, such as 'public.totals'");
}

void read_webhook_settings(SettingsReader& in, SinkSettings& sink) {
  sink.secret = in.text("secret").value_or("");
  sink.token = in.text("token").value_or("");
  sink.path = in.text("path").value_or("");
  sink.key = in.names("key");
  sink.has_weights = in.flag("weights").value_or(false);
  in.finish("webhook", "");
  if (sink.has_weights && !sink.key.empty()) in.refuse("give a key or weights, not both");
  if (!names_a_variable(sink.secret)) in.refuse("a webhook signs its posts; set secret = 'env:NAME'");
  static const std::regex kPrivate(R"(https://.*|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)");
  if (!std::regex_match(http_origin(sink.uri), kPrivate))
    in.refuse("rows leave this machine only by https://");
}

void check_can_be_dealt(const SettingsReader& in, const SourceSettings& source) {
  const char* obstacle = !source.key.empty()                           ? "a key"
                         : source.format == InputFormat::kDebezium     ? "change events"
                         : source.mode == SourceSettings::Mode::kFixed ? "mode = 'fixed'"
                         : source.uri == kStandardStream               ? "standard input"
                         : source.reads_objects()                      ? "an object store"
                                                                       : nullptr;
  if (obstacle != nullptr)
    in.refuse(std::string("shard_key is not supported with ") + obstacle +
              "; without it, the source is copied to every shard");
}

void read_row_settings(SettingsReader& in, SourceSettings& source) {
  using NewColumns = SourceSettings::NewColumns;
  source.skips_bad_records = in.choice<bool>("on_error", {{"fail", false}, {"skip", true}}).value_or(false);
  const auto new_columns = in.choice<NewColumns>(
      "new_columns",
      {{"add", NewColumns::kAdd}, {"ignore", NewColumns::kIgnore}, {"fail", NewColumns::kFail}});
  source.has_chosen_new_columns = new_columns.has_value();
  source.new_columns = new_columns.value_or(source.declared.empty() ? NewColumns::kAdd : NewColumns::kIgnore);
  source.types = in.with_prefix("type.");
  source.idle_timeout = in.span("idle_timeout");
  source.poll_interval = in.span("poll_interval");
}

/// Call last, since it takes all the options that are left.
void read_plugin_options(SettingsReader& in, PluginSettings& plugin) {
  plugin.options = in.rest();
  std::erase_if(plugin.options, [&](const auto& option) {
    return option.first == "format" && StringUtil::CIEquals(option.second, plugin.name);
  });
  for (const auto& [name, value] : plugin.options) {
    const auto is_in_name = [&option = name](const char* word) {
      return option.ends_with(word) || option.find(std::string(word) + "_access") != std::string::npos ||
             option.find(std::string(word) + "-access") != std::string::npos;
    };
    static const std::regex kKey(
        "(account|access|api|master|private|sas|sse).?key$|connection.string$|[._]sas$");
    static const std::regex kPassword("://[^/@]*:[^/@]*@|[?&;](password|sig)=");
    if (!names_a_variable(value) &&
        (std::ranges::any_of(std::array{"password", "secret", "token", "credential", "passphrase"},
                             is_in_name) ||
         std::regex_search(name, kKey) || std::regex_search(value.substr(0, 2000), kPassword)))
      in.refuse(name + " would be stored as it is; give it as 'env:NAME'");
  }
}

void read_plugin_source(SettingsReader& in, SourceSettings& source) {
  using Mode = SourceSettings::Mode;
  source.format = InputFormat::kPlugin;
  source.mode =
      in.choice<Mode>("mode", {{"append", Mode::kAppend}, {"mirror", Mode::kMirror}}).value_or(Mode::kMirror);
  source.key = in.names("key");
  read_row_settings(in, source);
  read_plugin_options(in, source.plugin);
  if (source.mode == Mode::kMirror && !source.key.empty())
    in.refuse("a mirror has the rows of its table, so it takes a key only with mode = 'append'");
}

void read_plugin_sink(SettingsReader& in, SinkSettings& sink) {
  sink.format = OutputFormat::kPlugin;
  sink.mirrors = in.choice<bool>("mode", {{"append", false}, {"mirror", true}}).value_or(false);
  sink.key = in.names("key");
  const bool has_weights = in.flag("weights").value_or(false);
  if (has_weights && !sink.key.empty()) in.refuse("give a key or weights, not both");
  sink.has_weights = sink.mirrors ? sink.key.empty() : has_weights;
  read_plugin_options(in, sink.plugin);
  if (sink.plugin.options.contains("table")) sink.table = sink.plugin.options.at("table");
}

void check_together(const SettingsReader& in, const SourceSettings& source, const store::Kind& kind) {
  const bool appends = source.mode == SourceSettings::Mode::kAppend;
  if (source.format == InputFormat::kDebezium && source.key.empty())
    in.refuse("format = 'debezium' needs a key; name its columns with the option key");
  if (!kind.keeps_rows() && !source.only_adds_rows()) {
    in.refuse(
        "keep_rows = false needs mode = 'append', no key and no on_replace = 'replace', since a row must be "
        "known to be retracted");
  }
  if (!source.order_by.empty() && source.key.empty())
    in.refuse("order_by decides among the rows of a key; name its columns with the option key");
  if (!source.order_by.empty() && (is_kafka(source.uri) || source.format == InputFormat::kDebezium))
    in.refuse("order_by is for files of rows; messages and change events have an order of their own");
  if (!kind.keeps_rows() &&
      (kind.history().versions || kind.history().microseconds || kind.timing().expire_after != 0))
    in.refuse("with keep_rows = false there is nothing to retain or to expire");
  if (!source.types.empty() && !source.declared.empty())
    in.refuse("give a list of columns or type.*, not both");
  if (!is_kafka(source.uri)) {
    if (!source.kafka.empty() || source.has_metadata)
      in.refuse("kafka.* and metadata are for Kafka topics only");
    return;
  }
  if (!appends) in.refuse("a topic can only be read with mode = 'append'; for a changelog, give it a key");
  if (source.format == InputFormat::kParquet) in.refuse("a topic cannot be read as Parquet");
  if (source.format == InputFormat::kAvro && source.registry.address.empty())
    in.refuse("Avro messages have their schemas in a registry; set schema_registry to its address");
  if (source.format == InputFormat::kCsv && source.declared.empty())
    in.refuse("CSV messages have no header, so list the columns");
  if (source.encoding) in.refuse("messages must be UTF-8, so a topic takes no encoding");
}

}  // namespace

SourceSettings SourceSettings::of(const store::Definition& source_definition) {
  SettingsReader in(source_definition);
  SourceSettings source{.uri = source_definition.kind.connector()->uri};
  if (!source_definition.sql.empty()) {
    for (const store::Column& column : source_definition.columns) source.declared.push_back(column.name);
  }
  source.plugin = {in.noted(kConnectorSetting), in.noted(kPackageSetting)};
  if (!source.plugin.name.empty()) {
    read_plugin_source(in, source);
    check_together(in, source, source_definition.kind);
    if (source.mode == Mode::kMirror && source_definition.kind.timing().expire_after != 0)
      in.refuse("a mirror has the rows of its table, so it takes expire_after only with mode = 'append'");
    return source;
  }
  if (is_postgres(source.uri)) {
    read_database_settings(in, source, source_definition.kind);
    return source;
  }
  using Form = std::pair<InputFormat, std::optional<char>>;
  if (const auto form = in.choice<Form>("format", {{"ndjson", {InputFormat::kJson, {}}},
                                                   {"json", {InputFormat::kJson, {}}},
                                                   {"csv", {InputFormat::kCsv, {}}},
                                                   {"tsv", {InputFormat::kCsv, '\t'}},
                                                   {"parquet", {InputFormat::kParquet, {}}},
                                                   {"avro", {InputFormat::kAvro, {}}},
                                                   {"debezium", {InputFormat::kDebezium, {}}},
                                                   {"deltaic", {InputFormat::kStore, {}}}})) {
    std::tie(source.format, source.delimiter) = *form;
  }
  if (source.format == InputFormat::kStore) {
    read_store_settings(in, source, source_definition.kind);
    return source;
  }
  if (is_http(source.uri)) in.refuse("an HTTP address is read only with format = 'deltaic'");
  source.mode =
      in.choice<Mode>("mode", {{"append", Mode::kAppend}, {"mirror", Mode::kMirror}, {"fixed", Mode::kFixed}})
          .value_or(Mode::kAppend);
  source.key = in.names("key");
  source.order_by = in.text("order_by").value_or("");
  read_row_settings(in, source);
  read_spellings(in, source);
  source.files_are_complete = in.flag("complete_files").value_or(false) || source.mode != Mode::kAppend;
  source.on_replace = in.choice<OnReplace>(
      "on_replace",
      {{"fail", OnReplace::kFail}, {"reread", OnReplace::kReread}, {"replace", OnReplace::kReplace}});
  source.on_copy =
      in.choice<OnCopy>("on_copy",
                        {{"fail", OnCopy::kFail}, {"read", OnCopy::kRead}, {"skip", OnCopy::kSkip}})
          .value_or(OnCopy::kFail);

  source.has_metadata = in.flag("metadata").value_or(false);
  source.skips_lost_offsets =
      in.choice<bool>("on_lost_offsets", {{"fail", false}, {"earliest", true}}).value_or(false);
  source.kafka = in.with_prefix("kafka.");
  source.registry = read_registry(in, source.uri);
  source.shard_key = in.text("shard_key").value_or("");
  if (!source.shard_key.empty()) check_can_be_dealt(in, source);
  in.finish("source",
            ", event_time, lateness, max_ahead, watermark, expire_after, keep_rows, retain_n and retain_t");
  check_together(in, source, source_definition.kind);
  return source;
}

bool SourceSettings::reads_objects() const { return !is_plugged() && has_other_scheme(uri); }

bool SourceSettings::reads_files() const {
  return reads_objects() || (!is_plugged() && table.empty() && uri.starts_with('/'));
}

bool SinkSettings::writes_objects() const { return !is_plugged() && has_other_scheme(uri); }

bool names_a_variable(const std::string& value) { return value.starts_with("env:"); }

std::string resolve_setting(const std::string& name, const std::string& value) {
  if (!names_a_variable(value)) return value;
  const char* found = std::getenv(value.substr(value.find(':') + 1).c_str());
  if (found == nullptr) throw InputError(name + " is " + value + ", but that variable is not set");
  return found;
}

SinkSettings SinkSettings::of(const store::Definition& sink_definition) {
  SettingsReader in(sink_definition);
  SinkSettings sink{.name = sink_definition.name.to_string(), .uri = sink_definition.kind.connector()->uri};
  sink.plugin = {in.noted(kConnectorSetting), in.noted(kPackageSetting)};
  if (!sink.plugin.name.empty()) {
    read_plugin_sink(in, sink);
    return sink;
  }
  if (is_postgres(sink.uri)) {
    read_table_settings(in, sink);
    return sink;
  }
  if (is_http(sink.uri)) {
    read_webhook_settings(in, sink);
    return sink;
  }
  const std::string extension =
      is_kafka(sink.uri) ? "" : StringUtil::Lower(std::filesystem::path(sink.uri).extension());
  const auto format = in.choice<OutputFormat>("format", {{"ndjson", OutputFormat::kJson},
                                                         {"csv", OutputFormat::kCsv},
                                                         {"parquet", OutputFormat::kParquet},
                                                         {"avro", OutputFormat::kAvro}});
  const auto replaces_all = in.choice<bool>("mode", {{"append", false}, {"replace", true}});
  sink.partition_by = in.names("partition_by");
  sink.registry = read_registry(in, sink.uri);
  const bool has_registry = !sink.registry.address.empty();
  sink.format = format.value_or(extension == ".parquet" || !sink.partition_by.empty() ? OutputFormat::kParquet
                                : extension == ".avro" || has_registry                ? OutputFormat::kAvro
                                : extension == ".csv"                                 ? OutputFormat::kCsv
                                                                                      : OutputFormat::kJson);
  const bool is_parquet = sink.format == OutputFormat::kParquet;
  sink.replaces_all =
      replaces_all.value_or(is_parquet && extension == ".parquet" && sink.partition_by.empty());
  const bool names_a_file =
      std::ranges::count(std::array{".csv", ".ndjson", ".jsonl", ".json", ".avro"}, extension) > 0;
  sink.writes_parts = is_parquet ? !sink.replaces_all : sink.writes_objects() && !names_a_file;
  sink.key = in.names("key");
  sink.has_weights = in.flag("weights").value_or(false);
  sink.kafka = in.with_prefix("kafka.");
  in.finish("sink", "");
  for (const char* other : {".gz", ".zst", ".tsv", ".xlsx"}) {
    if (extension == other && !format)
      in.refuse("a sink writes plain NDJSON, CSV, Avro or Parquet, not " + extension +
                "; use COPY TO for that");
  }
  if (!is_parquet && (sink.replaces_all || !sink.partition_by.empty()))
    in.refuse("mode = 'replace' and partition_by are for Parquet only");
  if (is_parquet && !sink.writes_objects() && (!sink.uri.starts_with('/') || sink.uri == "/dev/stdout"))
    in.refuse("Parquet is written to a file or a folder");
  if (sink.replaces_all && (sink.has_weights || !sink.key.empty() || !sink.partition_by.empty()))
    in.refuse("a file that is replaced whole takes no key, weights or partition_by; name a folder for those");
  if (sink.has_weights && !sink.key.empty()) in.refuse("give a key or weights, not both");
  if (is_kafka(sink.uri) && sink.format != (has_registry ? OutputFormat::kAvro : OutputFormat::kJson))
    in.refuse("messages are written as JSON, or with schema_registry as Avro");
  if (!is_kafka(sink.uri) && !sink.kafka.empty()) in.refuse("kafka.* is for Kafka topics only");
  return sink;
}

}  // namespace deltaic::connectors
