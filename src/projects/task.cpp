#include "projects/task.hpp"

#include "projects/relations.hpp"
#include "sql/definitions.hpp"
#include "sql/errors.hpp"
#include "sql/tokens.hpp"

namespace deltaic::projects {
namespace {

using store::Category;
using Tokens = std::span<const std::string_view>;

std::string lower(std::string_view token) { return duckdb::StringUtil::Lower(std::string(token)); }

std::optional<store::Kind> accept_kind(sql::TokenReader& in) {
  if (in.accept({"table"})) return store::Table{};
  if (in.accept({"source"})) return store::Source{};
  if (in.accept({"sink"})) return store::Sink{};
  if (in.accept({"materialized", "view"})) return store::View{};
  if (in.accept({"test"})) return store::View{.severity = store::Severity::kError};
  if (in.accept({"continuous", "table"})) return store::ContinuousTable{};
  if (in.accept({"view"}) || in.accept({"recursive", "view"})) return store::SqlView{};
  if (in.accept({"macro"}) || in.accept({"function"})) return store::Macro{};
  if (in.accept({"type"})) return store::UserType{};
  if (in.accept({"sequence"})) return store::Sequence{};
  if (in.accept({"schema"})) return store::Schema{};
  return std::nullopt;
}

std::optional<Creation> creation_in(Tokens tokens) {
  sql::TokenReader in(tokens);
  if (!in.accept({"create"})) return std::nullopt;
  const bool or_replace = in.accept({"or", "replace"});
  const Tokens body = tokens.last(in.remaining());
  const auto kind = accept_kind(in);
  const bool if_not_exists = in.accept({"if", "not", "exists"});
  if (!kind || !in.sees_identifier()) return std::nullopt;
  Creation creation{kind->category(), kind->name(), in.name(), or_replace, if_not_exists, sql::text_of(body)};
  if (kind->is<store::Schema>()) creation.name.schema.clear();
  int depth = 0;
  for (const auto token : tokens.last(in.remaining())) {
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    creation.has_query |= kind->is<store::Table>() && depth == 0 && lower(token) == "as";
  }
  return creation;
}

void find_target(Tokens tokens, Task& task) {
  sql::TokenReader in(tokens);
  const bool copies = in.accept({"copy"});
  bool has_target = copies || in.accept({"insert", "into"}) ||
                    in.accept({"insert", "or", "replace", "into"}) ||
                    in.accept({"insert", "or", "ignore", "into"}) || in.accept({"sync"}) ||
                    in.accept({"update"}) || in.accept({"delete", "from"}) || in.accept({"merge", "into"}) ||
                    in.accept({"truncate", "table"}) || in.accept({"truncate"});
  const bool names_column = !has_target && in.accept({"comment", "on", "column"});
  if (!has_target && (in.accept({"alter"}) || in.accept({"drop"}) || in.accept({"comment", "on"}))) {
    has_target = accept_kind(in).has_value();
    in.accept({"if", "exists"});
  }
  if (names_column) {
    const auto end = std::ranges::find(tokens, "is", lower) - tokens.begin();
    // Without the last dot and what follows it.
    in = sql::TokenReader(tokens.first(end - 2).subspan(std::min<std::size_t>(3, end - 2)));
  }
  if (!(has_target || names_column) || !in.sees_identifier()) return;
  const store::Name name = in.name();
  if (!copies || !in.sees({"to"})) task.target = name;
  if (in.accept({"rename", "to"})) task.new_name = {name.schema, in.identifier()};
}

/// Adds what only its tokens show: calls, types, and the names that functions take as text.
void add_named_objects(Tokens tokens, Mentions& mentions) {
  constexpr std::array kTakeRelations{"changes", "rejects", "query_table", "advance_watermark",
                                      "reset_watermark"};
  std::set<std::string> seen;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    sql::TokenReader in(tokens.subspan(i));
    if (!in.sees_identifier()) continue;
    store::Name name{.name = in.identifier()};
    if (i >= 2 && tokens[i - 1] == ".") {
      if (sql::TokenReader schema(tokens.subspan(i - 2)); schema.sees_identifier())
        name.schema = schema.identifier();
    }
    const bool is_call = in.accept({"("});
    if (seen.insert(name.to_sql() + (is_call ? "(" : "")).second)
      mentions.others.emplace_back(is_call ? Category::kMacro : Category::kType, name);
    if (!is_call || in.at_end()) continue;
    const std::string function = lower(name.name);
    const bool has_text = tokens[i + 2].starts_with('\'') && tokens[i + 2] != "''";
    mentions.may_read_any |= function == "query" || (function == "query_table" && !has_text);
    if (!has_text) continue;
    if (function == "nextval" || function == "currval")
      mentions.others.emplace_back(Category::kSequence, sql::parse_name(in.text("a name")));
    if (std::ranges::count(kTakeRelations, function) > 0)
      mentions.relations.push_back(sql::parse_name(in.text("a name")));
  }
}

Mentions mentions_of(duckdb::Connection& parser, Tokens tokens,
                     const std::vector<sql::Statement>& statements) {
  Mentions mentions;
  for (const sql::Statement& statement : statements)
    std::ranges::move(relations_read(parser, statement), std::back_inserter(mentions.relations));
  add_named_objects(tokens, mentions);
  return mentions;
}

Task::Sort sort_of(const Task& task) {
  constexpr std::array kSettings{"set", "reset", "use", "attach", "load", "install"};
  if (std::ranges::count(kSettings, task.verb) > 0) return Task::Sort::kSetting;
  const bool replaces_rows = task.creation && task.creation->kind == "table" && task.creation->or_replace;
  return (task.creation && !replaces_rows) || task.creates_index ? Task::Sort::kDefinition
                                                                 : Task::Sort::kAction;
}

void describe(duckdb::Connection& parser, Tokens tokens, Task& task) {
  if (task.verb == "rollback" || task.verb == "abort")
    throw QueryError("a run is one transaction, and cannot roll back a part");
  const std::vector<sql::Statement> statements = sql::parse_script(parser, task.text);
  const sql::TokenReader in(tokens);
  task.creation = creation_in(tokens);
  task.creates_index = in.sees({"create", "index"}) || in.sees({"create", "unique", "index"});
  find_target(tokens, task);
  if (task.verb == "sync") task.query = std::get<sql::Sync>(statements.front()).query;
  if (const auto* view = std::get_if<sql::CreateMaterializedView>(&statements.front()))
    task.query = view->query;
  task.mentions = mentions_of(parser, tokens, statements);
  task.sort = sort_of(task);
}

}  // namespace

std::string Creation::note_for(const store::Object& object) const {
  return canonical_text(body) + object.definition->sql;
}

bool Task::differs_from(const store::Transaction& transaction, const store::Object& object) const {
  const Creation& own = creation.value();
  if (own.category == Category::kMaterializedView)
    return canonical_text(query) != canonical_text(object.definition->sql);
  return transaction.note(sql::script_note(own.category, own.name)) != own.note_for(object);
}

bool Task::may_use(const store::Name& name) const {
  return step && std::ranges::any_of(step->words, [&](const std::string& word) {
           return duckdb::StringUtil::CIEquals(word, name.name);
         });
}

std::string Task::name() const {
  if (step) return step->name;
  if (creation) return creation->name.to_string();
  if (creates_index) return "index";
  return writes_rows() ? verb + " " + target.value().to_string() : verb;
}

std::string Task::place() const {
  return "line " + std::to_string(line) + (file.empty() ? "" : " of " + file.string());
}

std::vector<Task> tasks_of_script(duckdb::Connection& parser, const std::string& script,
                                  const std::filesystem::path& file) {
  constexpr std::array kIgnored{"begin", "start", "commit", "end"};
  std::vector<Task> tasks;
  const std::string plain = sql::with_plain_spaces(script);
  const char* counted = plain.data();
  std::size_t line = 1;
  for (const auto& tokens : sql::tokenize_script(plain)) {
    const char* start = tokens.front().data();
    line += std::count(std::exchange(counted, start), start, '\n');
    Task task{.file = file, .line = line, .text = sql::text_of(tokens), .verb = lower(tokens.front())};
    try {
      describe(parser, tokens, task);
    } catch (...) {
      sql::rethrow_current("the statement on " + task.place() + " failed: ");
    }
    if (std::ranges::count(kIgnored, task.verb) == 0) tasks.push_back(std::move(task));
  }
  return tasks;
}

Mentions mentions_in(duckdb::Connection& parser, const std::string& statement) {
  return mentions_of(parser, sql::tokenize_script(statement).front(), sql::parse_script(parser, statement));
}

std::string canonical_text(const std::string& statement) {
  std::string text;
  for (const auto& tokens : sql::tokenize_script(statement)) {
    for (const auto token : tokens) {
      const bool is_word = token.find_first_of("'\"$") == std::string_view::npos;
      text.append(is_word ? lower(token) : std::string(token)).append(" ");
    }
  }
  return text;
}

}  // namespace deltaic::projects
