// The functions that a confined session may call.
#include <regex>

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/planner_extension.hpp>

#include "sql/confinement.hpp"
#include "sql/statement.hpp"
#include "sql/tokens.hpp"

namespace deltaic::sql {
namespace {

using Words = std::set<std::string_view>;

/// Of the table functions, these read only their arguments, the store or the connection.
const Words kHarmlessFunctions{"range",
                               "generate_series",
                               "unnest",
                               "repeat",
                               "repeat_row",
                               "json_each",
                               "json_tree",
                               "summary",
                               "changes",
                               "rejects",
                               "seq_scan",
                               "test_all_types",
                               "pg_timezone_names",
                               "icu_calendar_names",
                               "pragma_show",
                               "pragma_table_info",
                               "pragma_version",
                               "pragma_collations",
                               "duckdb_tables",
                               "duckdb_views",
                               "duckdb_columns",
                               "duckdb_schemas",
                               "duckdb_constraints",
                               "duckdb_indexes",
                               "duckdb_sequences",
                               "duckdb_types",
                               "duckdb_functions",
                               "duckdb_keywords",
                               "duckdb_variables"};
/// The first argument of these names a table, which DuckDB takes for a file if there is none.
const Words kTableTakers{"query_table", "tumble", "hop", "session", "histogram", "histogram_values"};
const Words kFileReaders{"glob",
                         "read_text",
                         "read_blob",
                         "read_csv",
                         "read_csv_auto",
                         "sniff_csv",
                         "read_json",
                         "read_json_auto",
                         "read_json_objects",
                         "read_json_objects_auto",
                         "read_ndjson",
                         "read_ndjson_auto",
                         "read_ndjson_objects",
                         "read_parquet",
                         "parquet_scan",
                         "parquet_schema",
                         "parquet_metadata"};
/// These bind text, or show or change what belongs to the process.
const Words kRefusedScalars{"json_serialize_plan", "write_log", "current_setting", "getenv"};

/// After these, a name with a bracket behind it is that of a table and its columns.
const Words kBeforeColumnLists{"into", "table", "view", "exists", "as", "copy", "on", "references", "with"};
const Words kBeforeTables{"from",         "join",     ",",     "(",       "table",
                          "using",        "lateral",  "pivot", "unpivot", "pivot_wider",
                          "pivot_longer", "describe", "desc",  "show",    "summarize"};

bool is_harmless(const std::string& function) {
  return kHarmlessFunctions.contains(function) || function.starts_with("deltaic_");
}

bool is_built_in(duckdb::DatabaseInstance& duckdb, duckdb::CatalogType type, const std::string& name) {
  const auto transaction = duckdb::CatalogTransaction::GetSystemTransaction(duckdb);
  return duckdb::Catalog::GetSystemCatalog(duckdb)
             .GetSchema(transaction, duckdb::Identifier::DefaultSchema())
             .GetEntry(transaction, type, duckdb::Identifier(name)) != nullptr;
}

/// One statement.
class TextCheck {
 public:
  TextCheck(const Confinement& confinement, duckdb::DatabaseInstance& duckdb,
            std::span<const std::string_view> tokens)
      : confinement_(confinement), duckdb_(duckdb), tokens_(tokens) {
    for (std::size_t i = 0; word(i) == "create" || kModifiers.contains(word(i)) || word(i) == "("; ++i) {
      const std::string next = word(i + 1);
      is_macro_ |= next == "macro" || next == "function";
      is_stored_ |= is_macro_ || next == "view" || next == "test" || next == "continuous";
    }
  }

  void run() const {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (i + 1 < tokens_.size() && tokens_[i + 1] == "(") check_call(i);
      if (is_stored_ && i > 0 && kBeforeTables.contains(word(i - 1))) check_table(i);
    }
  }

 private:
  /// What can stand before the kind of object that a statement creates.
  inline static const Words kModifiers{"or",     "replace", "temp",         "temporary",
                                       "local",  "global",  "materialized", "recursive",
                                       "secure", "explain", "analyze",      "analyse"};

  std::string word(std::size_t place) const {
    return place < tokens_.size() ? duckdb::StringUtil::Lower(std::string(tokens_[place])) : "";
  }

  /// Without its quotes.
  std::string bare(std::size_t place) const {
    const std::string_view token = tokens_[place];
    const bool is_quoted = token.size() > 1 && (token.front() == '"' || token.front() == '\'');
    return std::string(is_quoted ? token.substr(1, token.size() - 2) : token);
  }

  void check_call(std::size_t place) const {
    using duckdb::CatalogType;
    const std::string name = duckdb::StringUtil::Lower(bare(place));
    std::size_t start = place;
    while (start > 1 && tokens_[start - 1] == ".") start -= 2;
    const std::string before = start > 0 ? word(start - 1) : "";
    if (kRefusedScalars.contains(name)) Confinement::refuse("call " + name);
    const bool is_table_function = is_built_in(duckdb_, CatalogType::TABLE_FUNCTION_ENTRY, name);
    // It would run wherever the store's owner calls the built-in one.
    if (is_macro_ && (before == "macro" || before == "function" || before == "exists") &&
        word(place) != "(" && place < first_bracket() &&
        (is_table_function || is_built_in(duckdb_, CatalogType::SCALAR_FUNCTION_ENTRY, name)))
      Confinement::refuse("use a macro that hides the function " + name);
    if (!is_table_function || is_harmless(name) || kBeforeColumnLists.contains(before)) return;
    const bool reads_files = kFileReaders.contains(name);
    if (!reads_files && !kTableTakers.contains(name)) Confinement::refuse("call " + name);
    if (is_stored_ && !has_constant_name(place + 2, reads_files))
      Confinement::refuse("use a definition that computes the first argument of " + name +
                          "; write it in quotes");
  }

  std::size_t first_bracket() const { return std::ranges::find(tokens_, "(") - tokens_.begin(); }

  /// A string or a list of them. Outside a macro, where it could be a parameter, also the name of a table.
  bool has_constant_name(std::size_t place, bool is_path) const {
    for (int depth = 0; place < tokens_.size(); ++place) {
      const std::string_view token = tokens_[place];
      if (depth == 0 && (token == "," || token == ")")) return true;
      depth += token == "[" ? 1 : token == "]" ? -1 : 0;
      if (token == "[" || token == "]" || token == ",") continue;
      if (token.front() == '\'') {
        const std::string next = word(place + 1);
        if (next != "," && next != ")" && next != "]") return false;
        if (is_path) confinement_.check_path(bare(place));
        check_table(place);
      } else if (is_path || is_macro_ ||
                 (token != "." && !TokenReader(tokens_.subspan(place)).sees_identifier())) {
        return false;
      }
    }
    return false;
  }

  /// A macro is not bound when it is made, and the table that a view names may go.
  void check_table(std::size_t place) const {
    static const std::regex kFileName(R"(\.(csv|tsv|json|jsonl|ndjson|parquet|db|ddb|duckdb)\b)",
                                      std::regex::icase);
    constexpr std::size_t kLongestPath = 4096;
    std::string name = bare(place);
    for (; place + 2 < tokens_.size() && tokens_[place + 1] == "."; place += 2) name += "." + bare(place + 2);
    if (name.size() > kLongestPath || !std::regex_search(name, kFileName)) return;
    std::error_code unknown;
    if (name.find_first_of("/*?[\\$'") != std::string::npos || std::filesystem::exists(name, unknown))
      confinement_.check_path(name);
  }

  const Confinement& confinement_;
  duckdb::DatabaseInstance& duckdb_;
  std::span<const std::string_view> tokens_;
  bool is_macro_ = false;
  bool is_stored_ = false;
};

void check_scans(duckdb::ClientContext& context, const duckdb::LogicalOperator& plan) {
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_COPY_TO_FILE &&
      transaction_of(context).client().is_read_only)
    Confinement::refuse("write a file while it only reads");
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    const std::string name = plan.Cast<duckdb::LogicalGet>().function.GetName().GetIdentifierName();
    if (!is_harmless(name) && !kFileReaders.contains(name)) Confinement::refuse("call " + name);
  }
  for (const auto& child : plan.children) check_scans(context, *child);
}

void check_bound(duckdb::PlannerExtensionInput& input, duckdb::BoundStatement& statement) {
  if (Confinement::of(input.context) == nullptr) return;
  const auto check_database = [](const auto& database) {
    const duckdb::Identifier& name = database.first;
    if (name != kCatalogName && name != TEMP_CATALOG && name != SYSTEM_CATALOG)
      Confinement::refuse("use the attached database " + name.GetIdentifierName());
  };
  std::ranges::for_each(input.binder.GetStatementProperties().read_databases, check_database);
  std::ranges::for_each(input.binder.GetStatementProperties().modified_databases, check_database);
  if (statement.plan) check_scans(input.context, *statement.plan);
}

}  // namespace

void Confinement::check_text(duckdb::DatabaseInstance& duckdb, const std::string& text) const {
  const std::string script = with_plain_spaces(text);
  for (const auto& tokens : tokenize_script(script)) TextCheck(*this, duckdb, tokens).run();
}

void Confinement::guard_plans(duckdb::DatabaseInstance& duckdb) {
  duckdb::PlannerExtension::Register(duckdb.config, {.post_bind_function = check_bound});
}

}  // namespace deltaic::sql
