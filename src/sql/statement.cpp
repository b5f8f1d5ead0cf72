#include "sql/statement.hpp"

#include <duckdb/parser/parser.hpp>

#include "sql/errors.hpp"
#include "sql/options.hpp"
#include "sql/test_forms.hpp"
#include "sql/tokens.hpp"

namespace deltaic::sql {
namespace {

/// Moves past the words for a kind of object that has rows, and that DuckDB does not have.
bool accept_our_kind(TokenReader& in) {
  return in.accept({"materialized", "view"}) || in.accept({"continuous", "table"}) || in.accept({"source"}) ||
         in.accept({"test"});
}

/// To DuckDB, all that has rows is a table.
std::string in_their_words(std::span<const std::string_view> tokens) {
  TokenReader in(tokens);
  const std::string verb = in.accept({"comment", "on"}) ? "COMMENT ON" : in.accept({"alter"}) ? "ALTER" : "";
  return !verb.empty() && accept_our_kind(in) ? verb + " TABLE " + in.rest("a name") : text_of(tokens);
}

class StatementParser {
 public:
  StatementParser(duckdb::Connection& connection, std::span<const std::string_view> tokens)
      : connection_(connection), in_(tokens) {}

  /// None for a statement that is DuckDB's.
  std::optional<Statement> parse() {
    for (const bool continuous : {false, true}) {
      const char* first = continuous ? "continuous" : "materialized";
      const char* second = continuous ? "table" : "view";
      const auto kind = continuous ? store::Kind(store::ContinuousTable{}) : store::Kind(store::View{});
      if (in_.accept({"create", first, second})) return create_view(false, kind);
      if (in_.accept({"create", "or", "replace", first, second})) return create_view(true, kind);
      if (in_.accept({"drop", first, second})) return drop(std::string(first) + " " + second);
    }
    const store::View test{.severity = store::Severity::kError};
    if (in_.accept({"create", "test"})) return create_view(false, test);
    if (in_.accept({"create", "or", "replace", "test"})) return create_view(true, test);
    if (in_.accept({"drop", "test"})) return drop("test");
    if (in_.accept({"drop", "run"})) return drop("run");
    for (const bool is_sink : {false, true}) {
      const char* kind = is_sink ? "sink" : "source";
      if (in_.accept({"create", kind})) return create_connector(false, is_sink);
      if (in_.accept({"create", "or", "replace", kind})) return create_connector(true, is_sink);
      if (in_.accept({"drop", kind})) return drop(kind);
    }
    if (in_.accept({"call", "advance_watermark", "("})) return advance_watermark();
    if (in_.accept({"call", "reset_watermark", "("})) return reset_watermark();
    if (in_.accept({"refresh"})) return refresh();
    if (in_.accept({"explain", "incremental"})) return explain();
    if (in_.accept({"sync"})) return sync();
    if (in_.accept({"call", "compact", "("})) return procedure(Procedure::kCompact);
    if (in_.accept({"call", "verify", "("})) return procedure(Procedure::kVerify);
    if (!in_.accept({"alter"})) return std::nullopt;
    if (auto forget = forget_files()) return forget;
    if (accept_our_kind(in_)) return alter();
    const bool alters = in_.accept({"table"}) || in_.accept({"view"});
    return alters && in_.sees_identifier() ? set_options() : std::nullopt;
  }

 private:
  /// None for a renaming, which DuckDB parses.
  std::optional<Statement> alter() {
    const bool if_exists = in_.accept({"if", "exists"});
    auto statement = set_options();
    if (statement && if_exists) throw QueryError("IF EXISTS goes only with RENAME TO");
    if (!statement && !in_.sees({"rename", "to"})) in_.fail("SET (...), RESET (...) or RENAME TO");
    return statement;
  }

  CreateMaterializedView create_view(bool or_replace, const store::Kind& kind) {
    CreateMaterializedView view{
        .or_replace = or_replace, .if_not_exists = if_not_exists(or_replace), .kind = kind};
    view.name = in_.name();
    if (in_.sees({"("})) list([&] { view.column_aliases.push_back(in_.identifier()); });
    if (in_.accept({"with"})) {
      list([&] { set_option(view.kind, view.name, option()); });
    }
    const bool is_short = kind.is_test() && in_.accept({"on"});
    if (!is_short) in_.expect("as");
    view.query = query(is_short ? violations_query(in_) : in_.rest("a query"));
    return view;
  }

  CreateConnector create_connector(bool or_replace, bool is_sink) {
    CreateConnector connector{.or_replace = or_replace, .if_not_exists = if_not_exists(or_replace)};
    connector.name = in_.name();
    if (!is_sink && in_.sees({"("})) {
      list([&] { connector.columns += (connector.columns.empty() ? "(" : ", ") + in_.list_item(); });
      connector.columns += ")";
    }
    in_.expect("from");
    if (is_sink) {
      connector.input = in_.name();
      in_.expect("to");
    }
    connector.uri = in_.text("a path or an address in single quotes");
    if (in_.accept({"with"})) list([&] { connector.options.push_back(option()); });
    in_.expect_end();
    return connector;
  }

  bool if_not_exists(bool or_replace) {
    const bool found = in_.accept({"if", "not", "exists"});
    if (found && or_replace) throw QueryError("OR REPLACE and IF NOT EXISTS exclude each other");
    return found;
  }

  Drop drop(const std::string& kind) {
    const bool if_exists = in_.accept({"if", "exists"});
    Drop drop{kind, in_.name(), if_exists, in_.accept({"cascade"})};
    if (!drop.cascade) in_.accept({"restrict"});
    in_.expect_end();
    return drop;
  }

  Refresh refresh() {
    Refresh refresh;
    const bool is_named = in_.accept({"materialized", "view"}) || in_.accept({"continuous", "table"});
    const bool is_for_all = in_.at_end() || (in_.remaining() == 1 && in_.sees({"full"}));
    if (is_named || !is_for_all) refresh.view = in_.name();
    refresh.full = in_.accept({"full"});
    in_.expect_end();
    return refresh;
  }

  ExplainIncremental explain() {
    if (sees_query()) return {query(in_.rest("a query"))};
    if (!in_.sees_identifier()) in_.fail("a query or the name of a materialized view");
    ExplainIncremental explain{in_.name()};
    in_.expect_end();
    return explain;
  }

  Sync sync() {
    Sync sync{in_.name()};
    in_.expect("from");
    const std::string start = sees_query() ? "" : "FROM ";
    sync.query = query(start + in_.rest("a query"));
    return sync;
  }

  AdvanceWatermark advance_watermark() {
    const std::string table = option_with_value("table", true).value.ToString();
    in_.expect(",");
    AdvanceWatermark advance{parse_name(table), option_with_value("time", true).value};
    in_.expect(")");
    in_.expect_end();
    return advance;
  }

  ResetWatermark reset_watermark() {
    ResetWatermark reset{parse_name(option_with_value("table", true).value.ToString())};
    in_.expect(")");
    in_.expect_end();
    return reset;
  }

  Procedure procedure(Procedure called) {
    in_.expect(")");
    in_.expect_end();
    return called;
  }

  /// Takes no token unless it is that.
  std::optional<Statement> forget_files() {
    TokenReader ahead = in_;
    if (!ahead.accept({"source"}) || !ahead.sees_identifier()) return std::nullopt;
    store::Name source = ahead.name();
    if (!ahead.accept({"forget"})) return std::nullopt;
    std::string glob = ahead.text("a glob in quotes");
    ahead.expect_end();
    return ForgetFiles{std::move(source), std::move(glob)};
  }

  std::optional<Statement> set_options() {
    SetOptions statement{in_.name()};
    if (in_.sees({"set", "("}) && in_.accept({"set"})) {
      list([&] { statement.options.push_back(option()); });
    } else if (in_.accept({"reset"})) {
      list([&] { statement.options.push_back({duckdb::StringUtil::Lower(option_name()), duckdb::Value()}); });
    } else {
      return std::nullopt;
    }
    in_.expect_end();
    return statement;
  }

  /// Such as `kafka.sasl.username`.
  std::string option_name() {
    std::string name = in_.identifier();
    while (in_.accept({"."})) name += "." + in_.identifier();
    return name;
  }

  Option option() {
    const std::string name = option_name();
    return option_with_value(name, in_.accept({"="}));
  }

  Option option_with_value(const std::string& name, bool has_value) {
    duckdb::ClientContext& context = *connection_.context;
    const auto value = has_value ? duckdb::Parser(context).ParseSingleExpression(in_.list_item()) : nullptr;
    Option option;
    context.RunFunctionInTransaction([&] { option = evaluate_option(context, name, value.get()); });
    return option;
  }

  template <class Read>
  void list(Read read_item) {
    in_.expect("(");
    read_item();
    while (in_.accept({","})) read_item();
    in_.expect(")");
  }

  bool sees_query() const {
    const auto starts = {"select", "from", "with", "values", "(", "pivot", "unpivot", "table"};
    return std::ranges::any_of(starts, [&](const char* word) { return in_.sees({word}); });
  }

  std::string query(std::string text) {
    const auto statements = connection_.ExtractStatements(text);
    if (statements.size() == 1 && statements.front()->type == duckdb::StatementType::SELECT_STATEMENT)
      return text;
    if (statements.front()->type == duckdb::StatementType::MULTI_STATEMENT) {
      throw QueryError("this PIVOT would take its columns from the data; list them with IN (...)");
    }
    throw QueryError("expected a query, but found: " + text);
  }

  duckdb::Connection& connection_;
  TokenReader in_;
};

}  // namespace

std::string with_plain_spaces(const std::string& text) {
  std::string plain;
  return duckdb::Parser::StripUnicodeSpaces(text, plain) ? plain : text;
}

std::vector<std::string> split_script(const std::string& text) {
  std::vector<std::string> statements;
  const std::string script = with_plain_spaces(text);
  for (const auto& tokens : tokenize_script(script)) statements.push_back(text_of(tokens));
  return statements;
}

std::vector<Statement> parse_script(duckdb::Connection& connection, const std::string& text) {
  std::vector<Statement> statements;
  try {
    const std::string script = with_plain_spaces(text);
    for (const auto& tokens : tokenize_script(script)) {
      if (auto ours = StatementParser(connection, tokens).parse()) {
        statements.push_back(std::move(*ours));
        continue;
      }
      for (auto& theirs : connection.ExtractStatements(in_their_words(tokens))) {
        statements.emplace_back(ForDuckDb(std::move(theirs)));
      }
    }
  } catch (...) {
    rethrow_current();
  }
  return statements;
}

store::Name parse_name(const std::string& text) {
  std::vector<std::string> parts{text};
  if (text.starts_with('"') || text.ends_with('"')) {
    parts.clear();
    for (const auto& part : duckdb::QualifiedName::ParseComponents(text))
      parts.push_back(part.GetIdentifierName());
  } else if (const std::size_t dot = text.find('.'); dot != std::string::npos) {
    parts = {text.substr(0, dot), text.substr(dot + 1)};
  }
  if (parts.empty() || parts.size() > 2 || parts.front().empty() || parts.back().empty()) {
    throw QueryError("'" + text + "' is not the name of a table");
  }
  return {parts.size() == 2 ? parts.front() : store::kDefaultSchema, parts.back()};
}

}  // namespace deltaic::sql
