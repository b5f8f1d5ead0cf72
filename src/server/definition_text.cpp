#include "server/definition_text.hpp"

#include "connectors/contract/settings.hpp"
#include "deltaic/text.hpp"
#include "sql/indexes.hpp"
#include "store/rows/shards.hpp"

namespace deltaic::server {
namespace {

std::string as_identifier(const std::string& name) { return duckdb::SQLIdentifier::ToString(name); }

std::string span_text(store::Time span) {
  return duckdb::Interval::ToString(duckdb::Interval::FromMicro(span));
}

std::string options_text(const store::Object& object) {
  const store::Kind& kind = object.definition->kind;
  const auto* continuous = kind.as<store::ContinuousTable>();
  std::string text;
  const auto add = [&](bool is_set, const std::string& name, const std::string& value) {
    if (is_set) text += (text.empty() ? "\nWITH (" : ", ") + name + " = " + value;
  };
  const auto add_span = [&](const char* name, store::Time span) {
    add(span != 0, name, sql_literal(span_text(span)));
  };
  const bool is_table = object.category() == store::Category::kTable;
  for (const auto& [name, value] : kind.connector() ? kind.connector()->settings : connectors::Settings()) {
    const bool may_be_secret =
        (name == "token" || name.ends_with("password") || name.starts_with("kafka.")) &&
        !connectors::names_a_variable(value);
    add(true, name, sql_literal(may_be_secret ? "…" : value));
  }
  duckdb::vector<std::string> shard_key;
  for (const std::size_t column : store::shard_key_of(object))
    shard_key.push_back(object.definition->columns[column].name);
  add(kind.is<store::Table>() && !shard_key.empty(), "shard_key",
      sql_literal(duckdb::StringUtil::Join(shard_key, ", ")));
  add(is_table && kind.is_append_only() && !kind.connector(), "append_only", "true");
  add(is_table && !kind.timing().event_time.empty(), "event_time", sql_literal(kind.timing().event_time));
  add_span("lateness", kind.timing().lateness);
  add(kind.timing().follows_clock, "watermark", "'clock'");
  if (kind.timing().max_ahead != store::Timing().max_ahead)
    kind.timing().max_ahead == store::kEndOfTime ? add(true, "max_ahead", "'none'")
                                                 : add_span("max_ahead", kind.timing().max_ahead);
  add_span("expire_after", kind.timing().expire_after);
  add_span("range", kind.refreshing().range);
  add(is_table && !kind.keeps_rows(), "keep_rows", "false");
  add(kind.refreshing().p && !kind.is<store::ContinuousTable>(), "p",
      duckdb::Value::DOUBLE(kind.refreshing().p.value_or(0)).ToString());
  add(kind.severity() == store::Severity::kWarn, "severity", "'warn'");
  add(!kind.refreshing().ivm, "ivm", "false");
  add(kind.refreshing().on_commit, "refresh", "'on_commit'");
  add(kind.refreshing().every != 0, "refresh", sql_literal("every " + span_text(kind.refreshing().every)));
  add(continuous != nullptr && continuous->skips_failing_rows, "on_error", "'skip'");
  add(kind.history().versions.has_value(), "retain_n", std::to_string(kind.history().versions.value_or(0)));
  add_span("retain_t", static_cast<store::Time>(kind.history().microseconds.value_or(0)));
  return text.empty() ? text : text + ")";
}

std::string columns_text(const store::Definition& table) {
  std::string text;
  for (const store::Column& column : table.columns) {
    text += (text.empty() ? " (\n  " : ",\n  ") + as_identifier(column.name) + " " + column.type.ToString() +
            (column.not_null ? " NOT NULL" : "") +
            (column.default_sql.empty() ? "" : " DEFAULT " + column.default_sql) +
            (column.is_generated() ? " AS (" + column.generated_sql + ")" : "");
  }
  for (const std::string& check : table.checks) text += ",\n  CHECK (" + check + ")";
  for (const store::DeclaredIndex& index : table.indexes) {
    if (index.name.empty())
      text += ",\n  UNIQUE (" + duckdb::StringUtil::Join(sql::key_parts(table, index), ", ") + ")";
  }
  std::string key;
  for (const std::size_t column : table.primary_key)
    key += (key.empty() ? "" : ", ") + as_identifier(table.columns[column].name);
  return text + (key.empty() ? "" : ",\n  PRIMARY KEY (" + key + ")") + "\n)";
}

}  // namespace

std::string name_in_sql(const store::Name& name) {
  return (name.schema == store::kDefaultSchema || name.schema.empty() ? ""
                                                                      : as_identifier(name.schema) + ".") +
         as_identifier(name.name);
}

std::string definition_text(const store::Transaction& transaction, const store::Object& object) {
  const store::Definition& definition = *object.definition;
  if (object.kind().is<store::SqlView>() || object.kind().is<store::Macro>()) return definition.sql;
  if (object.kind().is<store::FailedRun>()) return "deltaic run " + object.name();
  const std::string start =
      "CREATE " + duckdb::StringUtil::Upper(object.kind().name()) + " " + name_in_sql(definition.name);
  if (object.category() == store::Category::kMaterializedView)
    return start + options_text(object) + " AS\n" + definition.sql;
  const std::string uri = definition.kind.connector() ? sql_literal(definition.kind.connector()->uri) : "";
  if (object.category() == store::Category::kSink)
    return start + " FROM " +
           name_in_sql(transaction.get(definition.dependencies.front())->definition->name) + " TO " + uri +
           options_text(object);
  return start + columns_text(definition) + (uri.empty() ? "" : " FROM " + uri) + options_text(object);
}

}  // namespace deltaic::server
