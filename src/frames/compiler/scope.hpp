/// The names that a builder's expressions can use, and what each stands for in the generated SQL.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <duckdb.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>

namespace deltaic::frames {

using ParsedExpression = duckdb::unique_ptr<duckdb::ParsedExpression>;

/// Throw a `QueryError` unless the text is one expression, or a list of them.
ParsedExpression parse_expression(const std::string& text);
duckdb::vector<ParsedExpression> parse_expressions(const std::string& text);

struct ScopeColumn {
  enum class Presence : std::uint8_t {
    kOutput,
    /// A merged key, or a column that `mutate` replaced: only its qualified name reaches it.
    kShadowed,
    /// Left out by `select`. Like SQL's `ORDER BY`, later expressions may still use it.
    kDropped,
  };

  std::string name;
  /// Over the relations of the generated `FROM` clause.
  std::shared_ptr<const duckdb::ParsedExpression> value;
  /// Its source's number, as in `s1`, and the aliases that it can be qualified with.
  std::optional<std::size_t> source;
  std::vector<std::string> aliases;
  Presence presence = Presence::kOutput;

  bool is_output() const { return presence == Presence::kOutput; }
  bool is_named(const std::string& other) const { return duckdb::StringUtil::CIEquals(name, other); }
  bool has_alias(const std::string& alias) const;
  std::string qualified_name() const;
};

struct Scope {
  std::vector<ScopeColumn> columns;

  /// The place of the column called `name` or `alias.name`. Throws unless there is exactly one.
  std::size_t find(const std::string& name) const;
  /// The expression with each column replaced by its value. It may use only the row that it is given.
  ParsedExpression resolve(ParsedExpression expression) const;
  /// The same for the name of a column, which need not be quoted, or else for an expression.
  ParsedExpression resolve(const std::string& text) const;
  /// The columns that a select list makes.
  std::vector<ScopeColumn> select(const std::string& list) const;
  /// The output columns. Throws if two have the same name.
  std::vector<ScopeColumn> output() const;
};

}  // namespace deltaic::frames
