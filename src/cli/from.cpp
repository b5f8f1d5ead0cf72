#include "from.hpp"

#include <csignal>
#include <iostream>

#include "job_monitor.hpp"

namespace deltaic::cli {
namespace {

struct SourceFlag {
  const char* flag;
  const char* option;
  const char* form;
  const char* help;
};

constexpr std::array<SourceFlag, 24> kSourceFlags{{
    {"--input-format", "format", "FORMAT",
     "ndjson, json, csv, tsv, parquet, avro, debezium, delta or iceberg"},
    {"--mode", "mode", "MODE", "append (default) or mirror"},
    {"--key", "key", "COLUMNS", "A later record replaces the earlier one with this key"},
    {"--order-by", "order_by", "COLUMN", "The record of a key with the greatest value here wins"},
    {"--event-time", "event_time", "COLUMN", "The time column, if the query does not tell it"},
    {"--lateness", "lateness", "SPAN", "How far behind a row may arrive, such as 10s"},
    {"--max-ahead", "max_ahead", "SPAN", "How far ahead of the clock a row may move the watermark, or none"},
    {"--idle-timeout", "idle_timeout", "SPAN", "When a quiet partition stops holding back the others"},
    {"--on-error", "on_error", "ACTION", "For a bad record: fail (default) or skip"},
    {"--new-columns", "new_columns", "ACTION", "For a new key: add (default), ignore or fail"},
    {"--on-replace", "on_replace", "ACTION",
     "For a truncated or edited file: fail (default), replace or reread"},
    {"--on-copy", "on_copy", "ACTION", "For a file with the bytes of another: fail (default), read or skip"},
    {"--on-lost-offsets", "on_lost_offsets", "ACTION", "fail (default), or go on from the earliest"},
    {"--encoding", "encoding", "NAME", "The input's encoding, such as latin1"},
    {"--delimiter", "delimiter", "CHAR", "The character between the fields of a CSV file"},
    {"--escape", "escape", "CHAR", "What precedes a quote inside a quoted field: \" or \\"},
    {"--nullstr", "nullstr", "TEXTS", "The cells that are NULL in any column, such as NA,-"},
    {"--header", "header", "BOOL", "Whether a CSV file has a line of names"},
    {"--decimal-separator", "decimal_separator", "CHAR", ". or ,"},
    {"--date-order", "date_order", "ORDER", "dmy, mdy or ymd"},
    {"--decimal-handling", "decimal_handling", "MODE",
     "Of Debezium events without a schema: precise or string"},
    {"--epoch-unit", "epoch_unit", "UNIT", "s, ms, us or ns"},
    {"--complete-files", "complete_files", nullptr, "Take a last line that has no line end"},
    {"--metadata", "metadata", nullptr, "Add the columns _key, _timestamp, _partition and _offset"},
}};

}  // namespace

std::map<std::string, std::string> assignments(const std::string& flag,
                                               const std::vector<std::string>& texts) {
  std::map<std::string, std::string> values;
  for (const auto& text : texts) {
    const auto equals = text.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw CLI::ValidationError(flag, "write NAME=VALUE, not " + text);
    if (!values.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
      throw CLI::ValidationError(flag, text.substr(0, equals) + " is given twice");
    }
  }
  return values;
}

FromCommand::FromCommand(CLI::App& app)
    : from_(app.add_option("--from", source_.uri,
                           "Run a query over a file, glob, folder, s3://bucket/prefix, kafka://broker/topic, "
                           "or - for standard input")) {
  constexpr const char* kGroup = "With --from";
  from_->type_name("URI");
  app.add_option("query", query_.sql, "The query of --from");
  const auto add_list = [&](const char* flag, auto& values, const char* form, const char* help) {
    app.add_option(flag, values, help)->type_name(form)->allow_extra_args(false)->needs(from_)->group(kGroup);
  };
  add_list("--dimension", dimensions_, "NAME=URI", "Another input of the query");
  add_list("--dimension-option", dimension_options_, "NAME.OPTION=VALUE", "An option of a dimension");
  auto* follow = app.add_flag("--follow", query_.follow, "Wait for more input")->needs(from_)->group(kGroup);
  auto* checkpoint =
      app.add_option("--checkpoint", query_.checkpoint, "Keep the job's state here, so that a rerun resumes");
  checkpoint->type_name("DIR")->needs(from_)->group(kGroup);
  app.add_flag("--final", query_.is_final, "The input is complete: close all windows")
      ->needs(checkpoint)
      ->excludes(follow)
      ->group(kGroup);
  app.add_option("--sink", query_.sink.uri, "Write the rows to a file or a topic")
      ->type_name("URI")
      ->needs(from_)
      ->group(kGroup);
  add_list("--sink-option", sink_options_, "OPTION=VALUE", "An option of the sink, such as key=id");
  add_list("--source-option", source_options_, "OPTION=VALUE", "An option of the stream that has no flag");
  add_list("--type", types_, "COLUMN=TYPE", "The type of a column, in place of the inferred one");
  add_list("-X", kafka_settings_, "SETTING=VALUE",
           "A librdkafka setting for every topic; the value may be env:NAME");
  add_source_flags(app);
}

void FromCommand::add_source_flags(CLI::App& app) {
  for (const SourceFlag& flag : kSourceFlags) {
    const auto set = [this, &flag](const std::string& value) { source_.options[flag.option] = value; };
    CLI::Option* option =
        flag.form != nullptr
            ? app.add_option_function<std::string>(flag.flag, set, flag.help)->type_name(flag.form)
            : app.add_flag_callback(flag.flag, [set] { set("true"); }, flag.help);
    option->needs(from_)->group("Options of the stream");
  }
}

void FromCommand::complete_query(const Common& common) {
  for (const auto& [column, type] : assignments("--type", types_)) source_.options["type." + column] = type;
  source_.options.merge(assignments("--source-option", source_options_));
  query_.source = source_;
  for (const auto& [name, uri] : assignments("--dimension", dimensions_)) query_.dimensions[name].uri = uri;
  for (const auto& [key, value] : assignments("--dimension-option", dimension_options_)) {
    const auto dimension = std::ranges::find_if(query_.dimensions, [&, &option = key](const auto& known) {
      return option.starts_with(known.first + ".");
    });
    if (dimension == query_.dimensions.end())
      throw CLI::ValidationError("--dimension-option",
                                 key + " does not begin with a dimension's name and a dot");
    dimension->second.options[key.substr(dimension->first.size() + 1)] = value;
  }
  query_.sink.options = assignments("--sink-option", sink_options_);
  if (common.format)
    query_.sink.options.try_emplace("format", common.format == Format::kCsv ? "csv" : "ndjson");

  std::vector<Endpoint*> topics{&*query_.source, &query_.sink};
  for (auto& dimension : query_.dimensions) topics.push_back(&dimension.second);
  std::erase_if(topics, [](const Endpoint* endpoint) { return !endpoint->uri.starts_with("kafka://"); });
  for (const auto& [setting, value] : assignments("-X", kafka_settings_)) {
    if (topics.empty()) throw CLI::ValidationError("-X", "it is for Kafka, and no topic is named");
    for (Endpoint* topic : topics) topic->options.try_emplace("kafka." + setting, value);
  }
}

void FromCommand::run(const Common& common) {
  complete_query(common);
  query_.on_warning = warn;
  const bool is_batch = !query_.follow && !query_.checkpoint;
  const bool prints_rows = query_.sink.uri == "-";
  if (common.format == Format::kTable && !(is_batch && prints_rows))
    throw CLI::ValidationError("--format", "a stream or a sink is written as ndjson or csv");
  JobMonitor monitor(prints_rows && !is_batch);
  QueryStream stream(std::move(query_), monitor.options());
  if (!is_batch || !prints_rows) {
    std::signal(SIGPIPE, SIG_IGN);
    return stream.run();
  }
  const Result answer = stream.all();
  show_status("");
  stream.store().close();
  answer.write(std::cout, common.format.value_or(Format::kNdjson));
}

}  // namespace deltaic::cli
