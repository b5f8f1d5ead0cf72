#include "views/view_notes.hpp"

#include <set>

#include <duckdb/main/client_config.hpp>

#include "base/varint.hpp"
#include "deltaic/text.hpp"
#include "sql/session.hpp"

namespace deltaic::views {
namespace {

constexpr std::array kMeaningfulSettings{"TimeZone",
                                         "Calendar",
                                         "default_collation",
                                         "default_null_order",
                                         "default_order",
                                         "error_on_division_by_zero",
                                         "file_search_path",
                                         "ieee_floating_point_ops",
                                         "integer_division",
                                         "lambda_syntax",
                                         "old_implicit_casting",
                                         "order_by_non_integer_literal",
                                         "pivot_filter_threshold",
                                         "preserve_identifier_case",
                                         "regex_match_operator_semantics",
                                         "scalar_subquery_error_on_multiple_rows",
                                         "search_path"};

void write_number(std::string& out, std::uint64_t number) {
  std::array<char, kMaxVarintBytes> bytes;
  out.append(bytes.data(), put_varint(bytes.data(), number));
}

void write_text(std::string& out, const std::string& text) {
  write_number(out, text.size());
  out += text;
}

std::string take_text(const char*& in) {
  const std::size_t size = take_varint(in);
  return {std::exchange(in, in + size), size};
}

/// Marks the name of a variable among the settings. Its value is SQL, which DuckDB wrote.
constexpr char kVariable = '$';

std::string statement_to_set(const std::string& name, const std::string& value) {
  if (name[0] == kVariable) return "SET VARIABLE " + sql_identifier(name.substr(1)) + " = " + value;
  return "SET SESSION " + sql_identifier(name) + " = " + sql_literal(value);
}

}  // namespace

std::string ViewNotes::encode() const {
  std::string out;
  write_number(out, settings.size());
  for (const auto& [name, value] : settings) {
    write_text(out, name);
    write_text(out, value);
  }
  write_number(out, inputs.size());
  for (const auto& [id, input] : inputs) {
    for (const std::uint64_t number : {id, std::uint64_t{input.columns}, input.rows})
      write_number(out, number);
  }
  write_number(out, choices.join_order.size());
  for (const std::uint32_t number : choices.join_order) write_number(out, number);
  write_number(out, named_columns);
  write_number(out, is_of_format_1 ? 1 : 0);
  write_text(out, ordered_stream);
  write_number(out, choices.guesses.size());
  for (const double guess : choices.guesses) write_number(out, std::bit_cast<std::uint64_t>(guess));
  if (choices.ends_at_head || choices.ends_by_key) write_number(out, choices.ends_at_head ? 1 : 0);
  if (choices.ends_by_key && !choices.ends_at_head) {
    write_number(out, choices.ends_by_key->size());
    for (const std::size_t place : *choices.ends_by_key) write_number(out, place);
  }
  return out;
}

ViewNotes ViewNotes::decode(const std::string& bytes) {
  ViewNotes notes;
  const char* in = bytes.c_str();
  for (std::uint64_t left = take_varint(in); left > 0; --left) {
    const std::string name = take_text(in);
    notes.settings[name] = take_text(in);
  }
  for (std::uint64_t left = take_varint(in); left > 0; --left) {
    Input& input = notes.inputs[take_varint(in)];
    input = {take_varint(in), take_varint(in)};
  }
  notes.choices.join_order.resize(take_varint(in));
  for (std::uint32_t& number : notes.choices.join_order) number = static_cast<std::uint32_t>(take_varint(in));
  notes.named_columns = take_varint(in);
  notes.is_of_format_1 = in >= bytes.data() + bytes.size();
  if (notes.is_of_format_1) return notes;
  notes.is_of_format_1 = take_varint(in) != 0;
  notes.ordered_stream = take_text(in);
  notes.choices.guesses.resize(take_varint(in));
  for (double& guess : notes.choices.guesses) guess = std::bit_cast<double>(take_varint(in));
  if (in >= bytes.data() + bytes.size()) return notes;
  notes.choices.ends_at_head = take_varint(in) != 0;
  if (notes.choices.ends_at_head) return notes;
  for (std::size_t& place : notes.choices.ends_by_key.emplace(take_varint(in))) place = take_varint(in);
  return notes;
}

Settings settings_of(duckdb::ClientContext& context) {
  Settings settings;
  for (const char* name : kMeaningfulSettings) {
    duckdb::Value value;
    if (context.TryGetCurrentSetting(name, value)) {
      settings[name] = value.ToString();
    } else if (const auto option = duckdb::DBConfig::GetOptionByName(name);
               option && option->get_setting != nullptr) {
      settings[name] = option->get_setting(context).ToString();
    }
  }
  for (const auto& [name, value] : duckdb::ClientConfig::GetConfig(context).user_variables) {
    settings[kVariable + name] = "CAST(" + value.ToSQLString() + " AS " + value.type().ToString() + ")";
  }
  return settings;
}

void keep_variables_used(Settings& settings, const std::string& text) {
  using duckdb::StringUtil;
  const std::string lower = StringUtil::Lower(text);
  std::set<std::string> named;
  constexpr std::string_view kGetter = "getvariable";
  for (std::size_t at = lower.find(kGetter); at != std::string::npos; at = lower.find(kGetter, at + 1)) {
    const std::size_t open = lower.find_first_not_of("\"( \t\r\n", at + kGetter.size());
    const std::size_t close =
        open == std::string::npos || lower[open] != '\'' ? std::string::npos : lower.find('\'', open + 1);
    const std::size_t next =
        close == std::string::npos ? close : lower.find_first_not_of(" \t\r\n", close + 1);
    // A name that is computed could be any.
    if (next == std::string::npos || lower[next] != ')') return;
    named.insert(lower.substr(open + 1, close - open - 1));
  }
  std::erase_if(settings, [&](const auto& setting) {
    const std::string name = StringUtil::Lower(setting.first);
    return name[0] == kVariable && !named.contains(name.substr(1)) && lower.find(name) == std::string::npos;
  });
}

SettingsScope::SettingsScope(duckdb::Connection& connection, const Settings& settings)
    : connection_(connection) {
  Settings present = settings_of(*connection.context);
  for (const auto& [name, wanted] : settings) {
    if (name[0] == kVariable) present.try_emplace(name, "NULL");
    if (!present.contains(name) || present[name] == wanted) continue;
    sql::run(connection, statement_to_set(name, wanted));
    replaced_[name] = present[name];
  }
}

SettingsScope::~SettingsScope() {
  // Each was just set with success, and goes back to a value that it had. `Query` throws no error.
  for (const auto& [name, value] : replaced_) connection_.Query(statement_to_set(name, value));
}

}  // namespace deltaic::views
