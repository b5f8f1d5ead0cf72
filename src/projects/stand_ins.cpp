#include "projects/stand_ins.hpp"

#include "streams/sources/sources.hpp"

namespace deltaic::projects {

const std::string* stand_in_for(const ScriptOptions& options, const store::Name& table) {
  const auto found = std::ranges::find_if(
      options.stand_ins, [&](const auto& stand_in) { return sql::parse_name(stand_in.first) == table; });
  return found == options.stand_ins.end() ? nullptr : &found->second;
}

void stand_in_for_source(sql::CreateConnector& source, const std::string& file) {
  source.uri = file;
  if (streams::names_without_types(source.columns)) source.columns.clear();
  std::erase_if(source.options, [](const sql::Option& option) {
    const bool is_format =
        option.name == "format" && !duckdb::StringUtil::CIEquals(option.value.ToString(), "debezium");
    return is_format || option.name.starts_with("kafka.") || option.name == "metadata" ||
           option.name == "table" || option.name == "token" || option.name == "password" ||
           option.name == "columns" || option.name.starts_with("schema_registry");
  });
  source.options.push_back({"complete_files", duckdb::Value::BOOLEAN(true)});
}

void load_undeclared_stand_ins(Store& store, const ScriptOptions& options, const std::vector<Task>& tasks) {
  for (const auto& [table, file] : options.stand_ins) {
    const auto declares = [name = sql::parse_name(table)](const Task& task) {
      return task.creation && task.creation->category == store::Category::kTable &&
             task.creation->name == name && !task.creation->has_query;
    };
    if (std::ranges::none_of(tasks, declares)) load_stand_in(store, table, file);
  }
}

}  // namespace deltaic::projects
