#include "server/definition_text.hpp"

#include "connectors/contract/settings.hpp"
#include "deltaic/text.hpp"

namespace deltaic::server {
namespace {

std::string options_text(const store::Object& object) {
  const store::Options& options = object.definition->options;
  const store::Options defaults;
  std::string text;
  const auto add = [&](bool is_set, const std::string& name, const std::string& value) {
    if (is_set) text += (text.empty() ? "\nWITH (" : ", ") + name + " = " + value;
  };
  const auto add_span = [&](const char* name, store::Time span) {
    add(span != 0, name, sql_literal(duckdb::Interval::ToString(duckdb::Interval::FromMicro(span))));
  };
  const bool is_table = object.kind() == store::ObjectKind::kTable;
  for (const auto& [name, value] : options.connector ? options.connector->settings : connectors::Settings()) {
    const bool may_be_secret =
        (name == "token" || name.starts_with("kafka.")) && !connectors::names_a_variable(value);
    add(true, name, sql_literal(may_be_secret ? "…" : value));
  }
  add(is_table && options.append_only && !options.connector, "append_only", "true");
  add(is_table && !options.event_time.empty(), "event_time", sql_literal(options.event_time));
  add_span("lateness", options.lateness);
  if (options.max_ahead != defaults.max_ahead)
    options.max_ahead == store::kEndOfTime ? add(true, "max_ahead", "'none'")
                                           : add_span("max_ahead", options.max_ahead);
  add_span("expire_after", options.expire_after);
  add_span("range", options.range);
  add(is_table && !options.keeps_rows, "keep_rows", "false");
  add(options.p != defaults.p && !options.continuous, "p", duckdb::Value::DOUBLE(options.p).ToString());
  add(!options.ivm, "ivm", "false");
  add(options.refresh_on_commit, "refresh", "'on_commit'");
  add(options.skips_failing_rows, "on_error", "'skip'");
  add(options.retain_versions.has_value(), "retain_n", std::to_string(options.retain_versions.value_or(0)));
  add_span("retain_t", static_cast<store::Time>(options.retain_microseconds.value_or(0)));
  return text.empty() ? text : text + ")";
}

std::string columns_text(const store::Definition& table) {
  std::string text;
  for (const store::Column& column : table.columns) {
    text += (text.empty() ? " (\n  " : ",\n  ") + column.name + " " + column.type.ToString() +
            (column.not_null ? " NOT NULL" : "") +
            (column.default_sql.empty() ? "" : " DEFAULT " + column.default_sql);
  }
  for (const std::string& check : table.checks) text += ",\n  CHECK (" + check + ")";
  std::string key;
  for (const std::size_t column : table.primary_key)
    key += (key.empty() ? "" : ", ") + table.columns[column].name;
  return text + (key.empty() ? "" : ",\n  PRIMARY KEY (" + key + ")") + "\n)";
}

}  // namespace

std::string definition_text(const store::Transaction& transaction, const store::Object& object) {
  const store::Definition& definition = *object.definition;
  const std::string start = "CREATE " + duckdb::StringUtil::Upper(object.kind_name()) + " " + object.name();
  if (object.kind() == store::ObjectKind::kMaterializedView)
    return start + options_text(object) + " AS\n" + definition.sql;
  const std::string uri = definition.options.connector ? sql_literal(definition.options.connector->uri) : "";
  if (object.kind() == store::ObjectKind::kSink)
    return start + " FROM " + transaction.get(definition.dependencies.front())->name() + " TO " + uri +
           options_text(object);
  return start + columns_text(definition) + (uri.empty() ? "" : " FROM " + uri) + options_text(object);
}

}  // namespace deltaic::server
