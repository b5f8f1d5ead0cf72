#include "wire/sessions/exact_numbers.hpp"

#include <charconv>

#include "sql/tokens.hpp"

namespace deltaic::wire {
namespace {

/// The tokens of one statement. There is an empty one at any place outside.
struct Words {
  std::span<const std::string_view> tokens;

  std::string operator[](std::size_t place) const {
    return place < tokens.size() ? duckdb::StringUtil::Lower(std::string(tokens[place])) : "";
  }

  /// The type, if a cast to one of those starts there.
  std::optional<Oid> loose_cast(std::size_t place) const {
    constexpr Oid kFloat8Oid = 701;
    constexpr Oid kNumericOid = 1700;
    if (tokens[place] != "::" || (*this)[place + 2] == "(" || (*this)[place + 2] == "[") return std::nullopt;
    const std::string type = (*this)[place + 1];
    if (type == "float") return kFloat8Oid;
    return type == "numeric" || type == "decimal" ? std::optional(kNumericOid) : std::nullopt;
  }
};

/// Copies a text, with some of its tokens replaced, from left to right.
class Edits {
 public:
  explicit Edits(std::string_view text) : rest_(text) {}

  void replace(std::string_view token, std::string_view by) {
    const std::size_t start = token.data() - rest_.data();
    out_.append(rest_.substr(0, start)).append(by);
    rest_.remove_prefix(start + token.size());
  }
  void remove_cast(const Words& words, std::size_t place) {
    replace(words.tokens[place], " ");
    replace(words.tokens[place + 1], " ");
  }
  std::string finish() { return out_.append(rest_); }

 private:
  std::string_view rest_;
  std::string out_;
};

void edit_insert(const Words& words, Edits& edits) {
  int depth = 0;
  for (std::size_t i = 0; i < words.tokens.size() && (depth > 0 || words[i] != "from"); ++i) {
    depth += words.tokens[i] == "(" || words.tokens[i] == "["   ? 1
             : words.tokens[i] == ")" || words.tokens[i] == "]" ? -1
                                                                : 0;
    if (depth == 0 && words.loose_cast(i) && (words[i - 2] == "select" || words[i - 2] == ",") &&
        (words[i + 2] == "," || words[i + 2] == "from"))
      edits.remove_cast(words, i);
  }
}

void edit_table(const Words& words, Edits& edits) {
  for (std::size_t i = 0; i < words.tokens.size() && words[i] != "as"; ++i) {
    const std::string before_name = words[i - 2];
    const bool is_type = before_name == "(" || before_name == "," || before_name == "add" ||
                         before_name == "column" || words[i - 1] == "type";
    if (is_type && words[i] == "float" && words[i + 1] != "(") edits.replace(words.tokens[i], "DOUBLE");
  }
}

}  // namespace

std::string with_exact_parameters(std::string_view script, std::vector<Oid>& types) {
  constexpr Oid kUnknown = 705;
  std::string text(script);
  if (text.find("::") == std::string::npos) return text;
  Edits edits(text);
  for (const auto& tokens : sql::tokenize_script(text)) {
    const Words words{tokens};
    for (std::size_t i = 1; i < tokens.size(); ++i) {
      const std::optional<Oid> wanted = words.loose_cast(i);
      if (!wanted || (!tokens[i - 1].starts_with('$') && words[i - 2] != "$")) continue;
      const std::string_view digits = tokens[i - 1].substr(tokens[i - 1].starts_with('$') ? 1 : 0);
      std::uint16_t number = 0;
      std::from_chars(digits.data(), digits.data() + digits.size(), number);
      if (number == 0) continue;
      types.resize(std::max<std::size_t>(types.size(), number));
      Oid& type = types[number - 1];
      if (type != 0 && type != kUnknown && type != wanted) continue;
      type = *wanted;
      edits.remove_cast(words, i);
    }
  }
  return edits.finish();
}

std::string with_exact_columns(const std::string& script) {
  const std::string lower = duckdb::StringUtil::Lower(script);
  if (lower.find("float") == std::string::npos && lower.find("::") == std::string::npos) return script;
  Edits edits(script);
  for (const auto& tokens : sql::tokenize_script(script)) {
    const Words words{tokens};
    if (words[0] == "insert") edit_insert(words, edits);
    if ((words[0] == "create" || words[0] == "alter") &&
        (words[1] == "table" || words[2] == "table" || words[3] == "table"))
      edit_table(words, edits);
  }
  return edits.finish();
}

}  // namespace deltaic::wire
