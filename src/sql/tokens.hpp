#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// The tokens of each statement of a script, as DuckDB's tokenizer finds them, without comments. They point
/// into `script`.
std::vector<std::vector<std::string_view>> tokenize_script(const std::string& script);

/// The text from the first token to the last, as it was written.
std::string text_of(std::span<const std::string_view> tokens);

/// Reads one statement from left to right. Keywords are given in lower case. Mistakes are `QueryError`s.
class TokenReader {
 public:
  explicit TokenReader(std::span<const std::string_view> tokens) : all_(tokens), rest_(tokens) {}

  bool at_end() const { return rest_.empty(); }
  std::size_t remaining() const { return rest_.size(); }
  bool sees(std::initializer_list<std::string_view> words) const;
  /// Moves past these words if they come next.
  bool accept(std::initializer_list<std::string_view> words);
  void expect(std::string_view word);
  void expect_end() const;

  bool sees_identifier() const;
  std::string identifier();
  store::Name name();
  /// The value of a string in single quotes.
  std::string text(const char* what);
  /// The text up to the next comma or closing bracket that is not inside brackets.
  std::string list_item();
  /// All the rest, of which there must be some.
  std::string rest(const char* what);

  [[noreturn]] void fail(const std::string& expected) const;

 private:
  std::span<const std::string_view> all_;
  std::span<const std::string_view> rest_;
};

}  // namespace deltaic::sql
