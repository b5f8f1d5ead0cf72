/// `run_script`: a SQL file as the description of a store.
#include <duckdb/parser/statement/create_statement.hpp>
#include "database/script.hpp"
#include "database/store_impl.hpp"
#include "database/trial.hpp"
#include "jobs/redefine_table.hpp"
#include "jobs/step_clock.hpp"
#include "sql/definitions.hpp"
#include "sql/indexes.hpp"
#include "sql/tokens.hpp"
#include "streams/sinks/sinks.hpp"
#include "streams/sources/sources.hpp"

namespace deltaic {
namespace {

using database::Connection;
using store::Category;
using Tokens = std::span<const std::string_view>;

/// A `CREATE` of something that a store keeps.
struct Creation {
  Category kind;
  store::Name name;
  bool or_replace = false;
  bool if_not_exists = false;
  /// From the word after `CREATE [OR REPLACE]`.
  Tokens rest;
  /// A table that is filled by a query.
  bool has_query = false;
};

std::optional<Category> accept_kind(sql::TokenReader& reader) {
  if (reader.accept({"table"})) return Category::kTable;
  if (reader.accept({"materialized", "view"}) || reader.accept({"continuous", "table"}))
    return Category::kMaterializedView;
  if (reader.accept({"view"}) || reader.accept({"recursive", "view"})) return Category::kSqlView;
  if (reader.accept({"macro"}) || reader.accept({"function"})) return Category::kMacro;
  if (reader.accept({"type"})) return Category::kType;
  if (reader.accept({"sequence"})) return Category::kSequence;
  if (reader.accept({"schema"})) return Category::kSchema;
  return {};
}

std::optional<Creation> creation_in(Tokens tokens) {
  sql::TokenReader reader(tokens);
  if (!reader.accept({"create"})) return {};
  const bool or_replace = reader.accept({"or", "replace"});
  const auto rest = tokens.last(reader.remaining());
  const auto kind = accept_kind(reader);
  if (!kind) return {};
  const bool if_not_exists = reader.accept({"if", "not", "exists"});
  if (!reader.sees_identifier()) return {};
  Creation creation{*kind, reader.name(), or_replace, if_not_exists, rest};
  if (kind == Category::kSchema) creation.name.schema.clear();
  int depth = 0;
  for (const auto token : tokens.last(reader.remaining())) {
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    creation.has_query =
        creation.has_query || (depth == 0 && duckdb::StringUtil::CIEquals(std::string(token), "as"));
  }
  return creation;
}

bool creates_connector(Tokens tokens) {
  sql::TokenReader reader(tokens);
  if (!reader.accept({"create"})) return false;
  reader.accept({"or", "replace"});
  return reader.sees({"source"}) || reader.sees({"sink"});
}

/// A source that reads a sample file instead, with the options that still apply.
void stand_in_for_source(sql::CreateConnector& source, const std::string& file) {
  source.uri = file;
  std::erase_if(source.options, [](const sql::Option& option) {
    const bool is_format =
        option.name == "format" && !duckdb::StringUtil::CIEquals(option.value.ToString(), "debezium");
    return is_format || option.name.starts_with("kafka.") || option.name == "metadata" ||
           option.name == "table" || option.name == "token";
  });
  source.options.push_back({"complete_files", duckdb::Value::BOOLEAN(true)});
}

std::optional<store::Name> table_written_by(Tokens tokens) {
  sql::TokenReader reader(tokens);
  const bool copies = reader.accept({"copy"});
  const bool writes =
      copies || reader.accept({"insert", "into"}) || reader.accept({"insert", "or", "replace", "into"}) ||
      reader.accept({"insert", "or", "ignore", "into"}) || reader.accept({"sync"}) ||
      reader.accept({"update"}) || reader.accept({"delete", "from"}) || reader.accept({"merge", "into"}) ||
      reader.accept({"truncate", "table"}) || reader.accept({"truncate"});
  if (!writes || !reader.sees_identifier()) return {};
  auto name = reader.name();
  return copies && reader.sees({"to"}) ? std::nullopt : std::optional(std::move(name));
}

/// The same for two statements that differ only in spacing, comments and the case of their words.
std::string canonical_text(Tokens tokens) {
  std::string text;
  for (const auto token : tokens) {
    const bool is_word = token.find_first_of("'\"$") == std::string_view::npos;
    text.append(is_word ? duckdb::StringUtil::Lower(std::string(token)) : std::string(token)).append(" ");
  }
  return text;
}

class ScriptRunner {
 public:
  ScriptRunner(Store& store, database::Connection& connection, const ScriptOptions& options)
      : store_(store), connection_(connection), options_(options) {}

  void run(const std::string& script) {
    const auto statements = sql::tokenize_script(script);
    for (const auto& [table, file] : options_.stand_ins) {
      const auto declares = [&, name = sql::parse_name(table)](Tokens tokens) {
        if (creates_connector(tokens))
          return !parse_connector(tokens).input && parse_connector(tokens).name == name;
        const auto creation = creation_in(tokens);
        return creation && creation->kind == Category::kTable && creation->name == name &&
               !creation->has_query;
      };
      if (std::ranges::none_of(statements, declares)) load_stand_in(store_, table, file);
    }
    for (const auto& tokens : statements) {
      try {
        run_statement(tokens);
      } catch (...) {
        const auto line = 1 + std::count(script.data(), tokens.front().data(), '\n');
        sql::rethrow_current("the statement on line " + std::to_string(line) + " failed: ");
      }
    }
    if (options_.follow) return;
    for (const auto& view : refresh_pipeline(store_)) tell(view);
  }

  /// Once the script has been committed.
  void feed_sinks() const {
    for (const RefreshReport& sink : database::feed_sinks(connection_)) {
      if (sink.strategy != Strategy::kSkipped)
        tell({sink.name, to_string(sink.strategy), sink.rows_out, sink.seconds});
    }
  }

 private:
  sql::CreateConnector parse_connector(Tokens tokens) const {
    return std::get<sql::CreateConnector>(
        sql::parse_script(connection_.session().user(), sql::text_of(tokens)).front());
  }

  void create_connector(sql::CreateConnector statement) {
    if (statement.input && connection_.trial) return;
    const jobs::StepClock clock(connection_);
    if (const auto* stand_in = stand_in_for(statement.name)) stand_in_for_source(statement, stand_in->second);
    statement.or_replace = !statement.if_not_exists;
    connection_.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
      statement.input ? streams::create_sink(connection_.host(), transaction, statement)
                      : streams::create_source(connection_.host(), transaction, statement);
    });
    tell(clock.report(statement.name.to_string()));
  }

  void run_statement(Tokens tokens) {
    const sql::TokenReader reader(tokens);
    if (reader.sees({"begin"}) || reader.sees({"start"}) || reader.sees({"commit"}) || reader.sees({"end"}))
      return;
    if (reader.sees({"rollback"}) || reader.sees({"abort"}))
      throw QueryError("a pipeline is one transaction, and cannot roll back a part");

    if (creates_connector(tokens)) return create_connector(parse_connector(tokens));
    const jobs::StepClock clock(connection_);
    if (reader.sees({"create", "index"}) || reader.sees({"create", "unique", "index"})) {
      create_index(tokens);
      return tell(clock.report("index"));
    }
    if (const auto creation = creation_in(tokens)) {
      create(*creation);
      return tell(clock.report(creation->name.to_string()));
    }
    const auto table = table_written_by(tokens);
    if (table && stand_in_for(*table) != nullptr) return;
    const auto result = database::run_script(connection_, sql::text_of(tokens), {});
    const auto verb = duckdb::StringUtil::Lower(std::string(tokens.front()));
    if (result.is_query() && verb != "refresh") {
      if (options_.on_rows) options_.on_rows(result);
    } else {
      tell(clock.report(table ? verb + " " + table->to_string() : verb));
    }
  }

  void create(const Creation& creation) {
    auto& transaction = connection_.session().transaction();
    const auto existing = transaction.find(creation.name, creation.kind);
    const auto* stand_in = store::has_rows(creation.kind) ? stand_in_for(creation.name) : nullptr;
    if (existing && (creation.if_not_exists || stand_in != nullptr || creation.kind == Category::kSchema))
      return;

    // The note also holds the stored SQL, so that it no longer fits an object that was replaced by hand.
    const auto key = sql::script_note(creation.kind, creation.name);
    const auto note_for = [&](const store::Object& object) {
      return canonical_text(creation.rest) + object.definition->sql;
    };
    const auto text = sql::text_of(creation.rest);
    if (!existing || creation.kind == Category::kMaterializedView ||
        (creation.kind == Category::kTable && creation.or_replace)) {
      database::run_script(connection_, (existing ? "CREATE OR REPLACE " : "CREATE ") + text, {});
    } else if (const auto note = transaction.note(key); note != note_for(*existing)) {
      change(creation, *existing, !note.empty());
    }
    const auto created = transaction.find(creation.name, creation.kind);
    if (created && creation.kind != Category::kMaterializedView)
      transaction.set_note(key, note_for(*created));
    if (stand_in != nullptr) load_stand_in(store_, stand_in->first, stand_in->second);
  }

  /// One of that name stays if it is the same, and is otherwise replaced.
  void create_index(Tokens tokens) {
    const std::string text = sql::text_of(tokens);
    const auto parsed = connection_.session().user().ExtractStatements(text);
    const auto& info = parsed.front()->Cast<duckdb::CreateStatement>().info->Cast<duckdb::CreateIndexInfo>();
    bool is_there = false;
    connection_.context().RunFunctionInTransaction(
        [&] { is_there = sql::keep_if_same(connection_.context(), info); });
    if (!is_there) database::run_script(connection_, text, {});
  }

  void change(const Creation& creation, const store::Object& existing, bool made_by_script) {
    const auto text = sql::text_of(creation.rest);
    if (creation.kind == Category::kSequence) {
      if (made_by_script)
        throw ConflictError("the sequence " + existing.name() +
                            " would start again, and give values twice; drop it first");
    } else if (creation.kind != Category::kTable) {
      database::run_script(connection_, "CREATE OR REPLACE " + text, {});
    } else if (existing.category() != Category::kTable || existing.definition->is_source()) {
      throw QueryError(existing.name() + " already exists as a " + existing.kind().name() +
                       "; drop it first");
    } else if (!creation.has_query) {
      jobs::redefine_table(connection_, existing, "CREATE " + text);
    } else if (made_by_script) {
      throw ConflictError("running the new query would drop the rows of the table " + existing.name() +
                          "; use SYNC or a materialized view, or drop it first");
    }
  }

  const std::pair<const std::string, std::string>* stand_in_for(const store::Name& table) const {
    const auto found = std::ranges::find_if(
        options_.stand_ins, [&](const auto& stand_in) { return sql::parse_name(stand_in.first) == table; });
    return found == options_.stand_ins.end() ? nullptr : &*found;
  }

  void tell(const StepReport& report) const {
    if (options_.on_step) options_.on_step(report);
  }

  Store& store_;
  database::Connection& connection_;
  const ScriptOptions& options_;
};

}  // namespace

void Store::run(const std::string& script, const ScriptOptions& options) {
  impl_->call([&](database::Connection& connection) {
    sql::parse_script(connection.session().user(), script);
    if (!options.stand_ins.empty()) database::begin_trial(connection);
    ScriptRunner runner(*this, connection, options);
    connection.run_as_one([&] { runner.run(script); });
    if (!options.follow) runner.feed_sinks();
  });
  if (options.follow) follow(*options.follow);
}

}  // namespace deltaic
