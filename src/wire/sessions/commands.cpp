#include "wire/sessions/commands.hpp"

#include <charconv>

#include "deltaic/text.hpp"
#include "sql/statement.hpp"
#include "sql/tokens.hpp"
#include "wire/catalog/rewrite.hpp"
#include "wire/protocol/refusal.hpp"
#include "wire/sessions/exact_numbers.hpp"

namespace deltaic::wire {
namespace {

using duckdb::StringUtil;
using Tokens = std::span<const std::string_view>;

std::string upper(std::string_view token) { return StringUtil::Upper(std::string(token)); }

std::optional<std::uint64_t> number_in(std::string_view token) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), number);
  return error == std::errc() && end == token.data() + token.size() ? std::optional(number) : std::nullopt;
}

/// Behind any `WITH`.
std::string verb_of(Tokens tokens) {
  static const std::set<std::string> kAfterWith{"SELECT", "FROM", "INSERT", "UPDATE", "DELETE", "MERGE"};
  if (upper(tokens.front()) != "WITH") return upper(tokens.front());
  int depth = 0;
  for (const std::string_view token : tokens) {
    depth += token == "(" ? 1 : token == ")" ? -1 : 0;
    if (depth == 0 && kAfterWith.contains(upper(token))) return upper(token);
  }
  return "SELECT";
}

/// Such as `CREATE MATERIALIZED VIEW`.
std::string tag_with_kind(Tokens tokens) {
  static const std::set<std::string> kLeftOut{"OR", "REPLACE", "TEMP", "TEMPORARY", "UNIQUE", "RECURSIVE"};
  std::string tag = upper(tokens.front());
  for (const std::string_view token : tokens.subspan(1)) {
    const std::string word = upper(token);
    if (kLeftOut.contains(word)) continue;
    tag += " " + word;
    if (word != "MATERIALIZED" && word != "CONTINUOUS") break;
  }
  return tag;
}

/// Of a last clause such as `FOR UPDATE OF t SKIP LOCKED`, or else the end.
std::size_t start_of_locking(Tokens tokens) {
  for (std::size_t i = tokens.size() - 1;
       i > 0 && tokens[i] != ")" && upper(tokens[i]) != "LIMIT" && upper(tokens[i]) != "OFFSET"; --i) {
    const sql::TokenReader in(tokens.subspan(i));
    if (in.sees({"for", "update"}) || in.sees({"for", "share"}) || in.sees({"for", "no", "key", "update"}) ||
        in.sees({"for", "key", "share"}))
      return i;
  }
  return tokens.size();
}

Sql for_the_store(Tokens tokens, const CatalogNames& names) {
  static const std::set<std::string> kQueries{"SELECT", "FROM",     "VALUES",    "TABLE", "(",
                                              "SHOW",   "DESCRIBE", "SUMMARIZE", "PIVOT", "UNPIVOT"};
  static const std::set<std::string> kWrites{"INSERT", "UPDATE", "DELETE", "MERGE", "COPY"};
  const std::string verb = verb_of(tokens);
  Sql statement{.tag = verb};
  if (kQueries.contains(verb)) {
    statement = {.tag = "SELECT ", .sort = Sql::Sort::kQuery};
    const std::size_t end = start_of_locking(tokens);
    statement.locks = end < tokens.size();
    tokens = tokens.first(end);
  } else if (kWrites.contains(verb)) {
    statement = {.tag = verb + (verb == "INSERT" ? " 0 " : " "), .sort = Sql::Sort::kWrite};
  } else if (verb == "CREATE" || verb == "DROP" || verb == "ALTER") {
    statement.tag = tag_with_kind(tokens);
  } else if (sql::TokenReader(tokens).sees({"refresh", "materialized"})) {
    statement = {.tag = "REFRESH MATERIALIZED VIEW", .hides_rows = true};
  }
  for (std::size_t i = 0; verb != "PREPARE" && i < tokens.size(); ++i) {
    if (!tokens[i].starts_with('$')) continue;
    const auto number =
        number_in(tokens[i].size() == 1 && i + 1 < tokens.size() ? tokens[i + 1] : tokens[i].substr(1));
    if (number > UINT16_MAX)
      throw Refusal(state::kPastLimit, "a statement can have at most 65535 parameters");
    if (number > 0) statement.parameters.insert(*number);
  }
  // What is stored must also bind where there is no server.
  const bool is_stored = (verb == "CREATE" || verb == "ALTER");
  Rewritten rewritten = is_stored ? Rewritten{sql::text_of(tokens)} : rewrite_for_catalog(tokens, names);
  statement.text = std::move(rewritten.text);
  statement.reads_definitions = rewritten.reads_definitions;
  return statement;
}

/// DuckDB has the same limit, but its parser takes minutes to get there, and cannot be stopped.
void refuse_deep_brackets(Tokens tokens) {
  int depth = 0;
  for (const std::string_view token : tokens) {
    if (token == "(" || token == "[" || token == "{") ++depth;
    if (token == ")" || token == "]" || token == "}") --depth;
    if (depth > 1000) throw Refusal(state::kPastLimit, "brackets can be at most 1,000 deep");
  }
}

class CommandParser {
 public:
  CommandParser(Tokens tokens, const CatalogNames& names) : tokens_(tokens), in_(tokens), names_(names) {}

  Command parse() {
    std::optional<Command> own = about_transactions();
    if (!own) own = about_the_session();
    if (!own) own = about_rows();
    if (!own) return for_the_store(tokens_, names_);
    in_.expect_end();
    return std::move(*own);
  }

 private:
  Tokens rest() const { return tokens_.last(in_.remaining()); }
  void skip(std::size_t count) {
    for (const std::string_view token : rest().first(count))
      in_.accept({StringUtil::Lower(std::string(token))});
  }
  std::string_view take(const char* what) {
    if (in_.at_end()) in_.fail(what);
    const std::string_view token = rest().front();
    skip(1);
    return token;
  }
  bool accept_any(std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return in_.accept({word}); });
  }
  /// As PostgreSQL has it: in lower case, unless it is in quotes.
  std::string name() {
    return !in_.at_end() && rest().front().starts_with('"') ? in_.identifier()
                                                            : StringUtil::Lower(in_.identifier());
  }
  std::optional<std::string> name_or_all() {
    return in_.accept({"all"}) ? std::nullopt : std::optional(name());
  }

  std::string literal(const char* what) {
    if (in_.at_end() || !upper(rest().front()).starts_with("E'")) return in_.text(what);
    const std::string_view token = take(what);
    std::string text;
    for (std::size_t i = 2; i + 1 < token.size(); ++i) {
      const bool is_escaped = token[i] == '\\';
      i += is_escaped || token[i] == '\'' ? 1 : 0;
      text += is_escaped && token[i] == 't' ? '\t' : token[i];
    }
    return text;
  }

  std::optional<Command> about_transactions() {
    using enum Savepoint::Action;
    if (in_.accept({"savepoint"})) return Savepoint{kMark, name()};
    if (in_.accept({"release", "savepoint"}) || in_.accept({"release"})) return Savepoint{kRelease, name()};
    const bool begins = accept_any({"begin", "start"});
    const bool commits = !begins && accept_any({"commit", "end"});
    if (!begins && !commits && !accept_any({"rollback", "abort"})) return std::nullopt;
    accept_any({"transaction", "work"});
    if (begins) return modes("transaction_", true);
    if (commits || !(in_.accept({"to", "savepoint"}) || in_.accept({"to"}))) return EndTransaction{commits};
    return Savepoint{kRollBack, name()};
  }

  Begin modes(const std::string& prefix, bool is_local) {
    Begin begin;
    while (!in_.at_end()) {
      if (in_.accept({"isolation", "level"})) {
        const std::string level = name();
        begin.modes.push_back(
            {prefix + "isolation", level == "serializable" ? level : level + " " + name(), is_local});
      } else if (in_.accept({"read"})) {
        begin.takes_turn = in_.accept({"write"});
        if (!begin.takes_turn) in_.expect("only");
        begin.modes.push_back({prefix + "read_only", begin.takes_turn ? "off" : "on", is_local});
      } else if (!accept_any({",", "deferrable"}) && !in_.accept({"not", "deferrable"})) {
        in_.fail("ISOLATION LEVEL, READ ONLY or READ WRITE");
      }
    }
    return begin;
  }

  std::optional<Command> about_the_session() {
    if (in_.accept({"set", "transaction"})) return Set{modes("transaction_", true).modes};
    if (in_.accept({"set", "session", "characteristics", "as", "transaction"}))
      return Set{modes("default_transaction_", false).modes};
    if (in_.accept({"reset", "all"})) return ResetAll{};
    if (in_.accept({"discard", "all"})) return DiscardAll{};
    if (in_.accept({"discard", "plans"})) return Ignored{"DISCARD PLANS"};
    if (in_.accept({"unlisten", "*"})) return Ignored{"UNLISTEN"};
    if (in_.sees({"listen"}) || in_.sees({"notify"}))
      throw Refusal(state::kNotSupported,
                    "there is no LISTEN or NOTIFY; use COPY (SUBSCRIBE name) TO STDOUT");
    if (in_.accept({"deallocate", "prepare"}) || in_.accept({"deallocate"})) return Deallocate{name_or_all()};
    if (in_.accept({"show"})) return show();
    const bool resets = in_.accept({"reset"});
    if ((!resets && !in_.accept({"set"})) || in_.sees({"variable"}) || in_.sees({"global"}))
      return std::nullopt;
    const bool is_local = !in_.accept({"session"}) && in_.accept({"local"});
    const std::string setting = setting_name();
    // The store refuses those of DuckDB's that would hold for others.
    if (!Settings::knows(setting) && duckdb::DBConfig::GetOptionByName(duckdb::Identifier(setting)))
      return std::nullopt;
    return Set{{{setting, resets ? std::nullopt : setting_value(), is_local}}, resets ? "RESET" : "SET"};
  }

  std::string setting_name() {
    if (in_.accept({"time", "zone"})) return "TimeZone";
    if (in_.accept({"names"})) return "client_encoding";
    if (in_.accept({"transaction", "isolation", "level"})) return "transaction_isolation";
    std::string setting = name();
    while (in_.accept({"."})) setting += "." + name();
    return setting;
  }

  std::optional<std::string> setting_value() {
    accept_any({"to", "="});
    if (accept_any({"default", "local"})) return std::nullopt;
    std::string value;
    do {
      value += value.empty() ? "" : ", ";
      value += !in_.at_end() && rest().front().ends_with('\'') ? literal("a value")
               : in_.sees_identifier()                         ? in_.identifier()
                                                               : in_.list_item();
    } while (in_.accept({","}));
    return value;
  }

  /// DuckDB's `SHOW` describes a table.
  std::optional<Command> show() {
    const std::string prefix(kCatalogPrefix);
    if (in_.remaining() == 1 && in_.accept({"all"}))
      return Sql{"SELECT name, setting FROM " + prefix + "pg_settings", "SHOW", Sql::Sort::kQuery};
    const std::string setting = in_.sees_identifier() ? setting_name() : "";
    if (!in_.at_end() || !Settings::knows(setting)) return std::nullopt;
    return Sql{
        "SELECT " + prefix + "current_setting_(" + sql_literal(setting) + ") AS " + sql_identifier(setting),
        "SHOW", Sql::Sort::kQuery};
  }

  std::optional<Command> about_rows() {
    in_ = sql::TokenReader(tokens_);
    if (in_.accept({"subscribe"})) return subscribe();
    if (in_.accept({"close"})) return CloseCursor{name_or_all()};
    if (in_.accept({"declare"})) return declare();
    if (in_.sees({"fetch"}) || in_.sees({"move"})) return fetch();
    return in_.accept({"copy"}) ? copy() : std::nullopt;
  }

  Subscribe subscribe() {
    const std::size_t before = in_.remaining();
    Subscribe subscription{in_.name()};
    subscription.is_bare = before - in_.remaining() == 1;
    if (in_.accept({"since"})) {
      subscription.since = in_.at_end() ? std::nullopt : number_in(rest().front());
      subscription.since ? skip(1) : in_.fail("the number of a version");
    }
    return subscription;
  }

  std::variant<Sql, Subscribe> source_of_rows(std::size_t tokens) {
    if (tokens == 0) in_.fail("a query");
    Command command = CommandParser(rest().first(tokens), names_).parse();
    skip(tokens);
    if (auto* query = std::get_if<Sql>(&command)) return std::move(*query);
    if (auto* subscription = std::get_if<Subscribe>(&command)) return std::move(*subscription);
    throw Refusal(state::kSyntax, "expected a query or SUBSCRIBE");
  }

  /// This also bounds how deep the parser goes.
  void expect_no_nesting() {
    if (in_.sees({"copy"}) || in_.sees({"declare"})) in_.fail("a query or SUBSCRIBE");
  }

  Declare declare() {
    Declare cursor{.name = name(), .is_binary = in_.accept({"binary"})};
    accept_any({"insensitive", "asensitive"});
    if (in_.sees({"scroll"})) throw Refusal(state::kNotSupported, "a cursor can only go forward");
    in_.accept({"no", "scroll"});
    in_.expect("cursor");
    cursor.is_held = !in_.accept({"without", "hold"}) && in_.accept({"with", "hold"});
    in_.expect("for");
    expect_no_nesting();
    cursor.source = source_of_rows(in_.remaining());
    return cursor;
  }

  Fetch fetch() {
    Fetch fetch{.only_moves = upper(take("FETCH")) == "MOVE"};
    if (accept_any({"prior", "first", "last", "absolute", "relative", "backward", "-"}))
      throw Refusal(state::kNotSupported, "a cursor can only go forward");
    accept_any({"next", "forward"});
    if (const auto rows = in_.at_end()        ? std::nullopt
                          : in_.sees({"all"}) ? UINT64_MAX
                                              : number_in(rest().front())) {
      fetch.rows = *rows;
      skip(1);
    }
    accept_any({"from", "in"});
    fetch.name = name();
    return fetch;
  }

  /// How many tokens come before the bracket that closes the one just taken.
  std::size_t tokens_in_brackets() const {
    int depth = 1;
    return std::ranges::find_if(rest(),
                                [&](std::string_view token) {
                                  return (depth += token == "(" ? 1 : token == ")" ? -1 : 0) == 0;
                                }) -
           rest().begin();
  }

  /// None if it names a file.
  std::optional<Command> copy() {
    Copy copy;
    if (in_.accept({"("})) {
      expect_no_nesting();
      copy.source = source_of_rows(tokens_in_brackets());
      in_.expect(")");
    } else {
      const Tokens start = rest();
      if (in_.sees({"from"})) return std::nullopt;
      do in_.identifier();
      while (in_.accept({"."}));
      copy.table = sql::text_of(start.first(start.size() - in_.remaining()));
      if (in_.accept({"("})) {
        do copy.columns += (copy.columns.empty() ? "" : ", ") + sql_identifier(in_.identifier());
        while (in_.accept({","}));
        in_.expect(")");
      }
      copy.is_in = in_.accept({"from", "stdin"});
    }
    if (!copy.is_in && !in_.accept({"to", "stdout"})) return std::nullopt;
    copy.format = copy_format();
    return copy;
  }

  /// The options in brackets, or in the older form without.
  CopyFormat copy_format() {
    std::map<std::string, std::string> given;
    while (!in_.at_end()) {
      if (accept_any({"with", "(", ",", ")"})) continue;
      const std::string option = name();
      in_.accept({"as"});
      if (option == "csv" || option == "binary") {
        given["format"] = option;
      } else if (option == "header" || option == "freeze") {
        given[option] = accept_any({"false", "off", "0", "'false'"}) ? "" : "on";
        accept_any({"true", "on", "1", "'true'"});
      } else if (option == "format" || option == "encoding") {
        given[option] = StringUtil::Lower(in_.sees_identifier() ? name() : literal("a name"));
      } else if (option == "delimiter" || option == "null" || option == "quote" || option == "escape") {
        given[option] = literal("a string");
      } else {
        throw Refusal(state::kNotSupported, "COPY has no option " + option + " here");
      }
    }
    return CopyFormat::with(given);
  }

  Tokens tokens_;
  sql::TokenReader in_;
  const CatalogNames& names_;
};

}  // namespace

std::vector<Command> parse_commands(const std::string& script, const CatalogNames& names) try {
  const std::string plain = with_exact_columns(sql::with_plain_spaces(script));
  std::vector<Command> commands;
  for (const auto& tokens : sql::tokenize_script(plain)) {
    refuse_deep_brackets(tokens);
    commands.push_back(CommandParser(tokens, names).parse());
  }
  return commands;
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

}  // namespace deltaic::wire
