#include "sql/tokens.hpp"

#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_error_context.hpp>

#include "deltaic/text.hpp"
#include "sql/session.hpp"

namespace deltaic::sql {

std::vector<std::vector<std::string_view>> tokenize_script(const std::string& script) {
  const auto tokens = duckdb::Parser::Tokenize(script);
  std::vector<std::vector<std::string_view>> statements(1);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    // The tokenizer says only where a token starts.
    const std::size_t end = i + 1 < tokens.size() ? tokens[i + 1].start : script.size();
    std::string_view text = std::string_view(script).substr(tokens[i].start, end - tokens[i].start);
    text = text.substr(0, text.find_last_not_of(" \t\n\r\f\v") + 1);
    if (text == ";") {
      statements.emplace_back();
    } else if (!text.empty() && tokens[i].type != duckdb::SimplifiedTokenType::SIMPLIFIED_TOKEN_COMMENT) {
      statements.back().push_back(text);
    }
  }
  std::erase_if(statements, [](const auto& statement) { return statement.empty(); });
  return statements;
}

std::string text_of(std::span<const std::string_view> tokens) {
  return {tokens.front().data(), tokens.back().data() + tokens.back().size()};
}

bool TokenReader::sees(std::initializer_list<std::string_view> words) const {
  const auto same = [](std::string_view word, std::string_view token) {
    return std::ranges::equal(word, token, {}, {}, duckdb::StringUtil::CharacterToLower);
  };
  return words.size() <= rest_.size() && std::equal(words.begin(), words.end(), rest_.begin(), same);
}

bool TokenReader::accept(std::initializer_list<std::string_view> words) {
  if (!sees(words)) return false;
  rest_ = rest_.subspan(words.size());
  return true;
}

void TokenReader::expect(std::string_view word) {
  if (!accept({word})) fail(duckdb::StringUtil::Upper(std::string(word)));
}

void TokenReader::expect_end() const {
  if (!at_end()) fail("the end of the statement");
}

bool TokenReader::sees_identifier() const {
  if (at_end()) return false;
  const std::string_view token = rest_.front();
  if (token.front() == '"') return token.size() > 2 && token.back() == '"';
  const auto first = static_cast<unsigned char>(token.front());
  return (std::isalpha(first) != 0 || first == '_' || first >= 0x80) &&
         token.find('\'') == std::string_view::npos;
}

std::string TokenReader::identifier() {
  if (!sees_identifier()) fail("a name");
  const std::string token(rest_.front());
  rest_ = rest_.subspan(1);
  return token.front() == '"' ? duckdb::StringUtil::Replace(token.substr(1, token.size() - 2), "\"\"", "\"")
                              : token;
}

std::string TokenReader::text(const char* what) {
  if (at_end() || rest_.front().size() < 2 || !rest_.front().starts_with('\'') ||
      !rest_.front().ends_with('\''))
    fail(what);
  const std::string_view token = rest_.front();
  rest_ = rest_.subspan(1);
  return duckdb::StringUtil::Replace(std::string(token.substr(1, token.size() - 2)), "''", "'");
}

store::Name TokenReader::name() {
  std::vector<std::string> parts{identifier()};
  while (accept({"."})) parts.push_back(identifier());
  if (parts.size() > 1 && duckdb::StringUtil::CIEquals(parts.front(), kCatalogName))
    parts.erase(parts.begin());
  if (parts.size() > 2) throw QueryError(parts.front() + "." + parts[1] + " is not a schema of the store");
  return {parts.size() == 2 ? parts.front() : store::kDefaultSchema, parts.back()};
}

std::string TokenReader::list_item() {
  std::size_t count = 0;
  for (int depth = 0; count < rest_.size(); ++count) {
    const std::string_view token = rest_[count];
    if (depth == 0 && (token == "," || token == ")")) break;
    if (token == "(" || token == "[" || token == "{") ++depth;
    if (token == ")" || token == "]" || token == "}") --depth;
  }
  if (count == 0) fail("a value");
  return text_of(std::exchange(rest_, rest_.subspan(count)).first(count));
}

std::string TokenReader::rest(const char* what) {
  if (at_end()) fail(what);
  return text_of(std::exchange(rest_, {}));
}

void TokenReader::fail(const std::string& expected) const {
  const std::string statement = text_of(all_);
  const std::size_t place =
      at_end() ? statement.size() - 1 : static_cast<std::size_t>(rest_.front().data() - all_.front().data());
  const std::string found = at_end() ? "the statement ends" : "found " + std::string(rest_.front());
  throw QueryError(duckdb::QueryErrorContext::Format(
      statement, "syntax error: expected " + expected + ", but " + found, duckdb::optional_idx(place)));
}

}  // namespace deltaic::sql

namespace deltaic {

bool is_complete_sql(const std::string& script) {
  // A comment or a string that is still open swallows this last semicolon.
  const std::string probe = script + "\n;";
  auto tokens = duckdb::Parser::Tokenize(probe);
  std::erase_if(tokens, [](const auto& token) {
    return token.type == duckdb::SimplifiedTokenType::SIMPLIFIED_TOKEN_COMMENT;
  });
  std::erase_if(tokens, [&](const auto& token) { return token.start >= probe.size(); });
  if (tokens.empty() || tokens.back().start != probe.size() - 1) return false;
  tokens.pop_back();
  return tokens.empty() || script[tokens.back().start] == ';';
}

}  // namespace deltaic
