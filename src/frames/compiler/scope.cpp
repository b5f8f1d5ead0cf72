#include "frames/compiler/scope.hpp"

#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>

#include "sql/errors.hpp"

namespace deltaic::frames {
namespace {

using duckdb::ExpressionClass;
using duckdb::StringUtil;
using Places = std::vector<std::size_t>;
using Presence = ScopeColumn::Presence;

template <class Test>
Places places_where(const Scope& scope, Test test) {
  Places places;
  for (std::size_t i = 0; i < scope.columns.size(); ++i) {
    if (test(scope.columns[i])) places.push_back(i);
  }
  return places;
}

/// An alias hides a source's number.
Places of_qualifier(const Scope& scope, const std::string& qualifier) {
  auto places = places_where(scope, [&](const auto& column) { return column.has_alias(qualifier); });
  if (!places.empty()) return places;
  return places_where(scope, [&](const auto& column) {
    return column.source && StringUtil::CIEquals(qualifier, "s" + std::to_string(*column.source));
  });
}

Places qualified(const Scope& scope, const std::string& qualifier, const std::string& name) {
  auto places = of_qualifier(scope, qualifier);
  std::erase_if(places, [&](std::size_t i) { return !scope.columns[i].is_named(name); });
  return places;
}

Places unqualified(const Scope& scope, const std::string& name) {
  const auto with = [&](Presence presence) {
    return places_where(
        scope, [&](const auto& column) { return column.presence == presence && column.is_named(name); });
  };
  auto places = with(Presence::kOutput);
  return places.empty() ? with(Presence::kDropped) : places;
}

std::size_t only(const Scope& scope, const Places& places, const std::string& name) {
  if (places.size() == 1) return places[0];
  std::string known;
  if (places.empty()) {
    for (const auto& column : scope.columns) {
      if (column.is_output()) known += (known.empty() ? "" : ", ") + column.qualified_name();
    }
    throw QueryError("there is no column " + name + "; the columns are " + known);
  }
  for (const auto i : places) known += (known.empty() ? "" : " or ") + scope.columns[i].qualified_name();
  throw QueryError("the column " + name + " is ambiguous; write " + known);
}

class Resolver {
 public:
  explicit Resolver(const Scope& scope) : scope_(scope) {}

  /// The column that a dotted name begins with, and how many of its parts name that; the rest are fields.
  std::pair<std::size_t, std::size_t> locate(const duckdb::ColumnRefExpression& reference) const {
    const auto parts = duckdb::IdentifiersToStrings(reference.ColumnNames());
    if (parts.size() > 1) {
      const auto places = qualified(scope_, parts[0], parts[1]);
      if (!places.empty()) return {only(scope_, places, reference.ToString()), 2};
    }
    return {only(scope_, unqualified(scope_, parts[0]), reference.ToString()), 1};
  }

  void resolve(ParsedExpression& expression) {
    switch (expression->GetExpressionClass()) {
      case ExpressionClass::COLUMN_REF:
        return resolve_column(expression);
      case ExpressionClass::LAMBDA:
        if (resolve_lambda(expression->Cast<duckdb::LambdaExpression>())) return;
        break;
      case ExpressionClass::FUNCTION:
        refuse_method_call(expression->Cast<duckdb::FunctionExpression>());
        break;
      case ExpressionClass::SUBQUERY:
      case ExpressionClass::WINDOW:
      case ExpressionClass::STAR:
      case ExpressionClass::PARAMETER:
      case ExpressionClass::POSITIONAL_REFERENCE:
        throw QueryError(expression->ToString() +
                         " does not compute a value from one row's columns; use .sql()");
      default:
        break;
    }
    duckdb::ParsedExpressionIterator::EnumerateChildren(*expression,
                                                        [this](ParsedExpression& child) { resolve(child); });
  }

 private:
  void resolve_column(ParsedExpression& expression) {
    const auto& reference = expression->Cast<duckdb::ColumnRefExpression>();
    const auto& parts = reference.ColumnNames();
    if (std::ranges::find(parameters_, parts[0]) != parameters_.end()) return;
    // The parser takes `current_date` and its like for columns. Binding then says what is wrong with them.
    const bool is_clock = parts[0].StartsWith("current_") || parts[0].StartsWith("localtime");
    if (is_clock && parts.size() == 1 && unqualified(scope_, parts[0].GetIdentifierName()).empty()) return;

    const auto [place, used] = locate(reference);
    auto value = scope_.columns[place].value->Copy();
    for (const auto& field : std::span(parts).subspan(used)) {
      auto access = parse_expression("struct_extract(NULL, " +
                                     duckdb::Value(field.GetIdentifierName()).ToSQLString() + ")");
      access->Cast<duckdb::FunctionExpression>().GetArgumentsMutable()[0].GetExpressionMutable() =
          std::move(value);
      value = std::move(access);
    }
    value->SetAlias(expression->GetAlias());
    expression = std::move(value);
  }

  /// False for `->`, which is JSON's operator.
  bool resolve_lambda(duckdb::LambdaExpression& lambda) {
    if (lambda.GetLambdaSyntaxType() != duckdb::LambdaSyntaxType::LAMBDA_KEYWORD) return false;
    const auto outer = parameters_.size();
    std::string error;
    for (const auto& parameter : lambda.ExtractColumnRefExpressions(error))
      parameters_.push_back(parameter.get().GetName());
    resolve(lambda.RightMutable());
    parameters_.resize(outer);
    return true;
  }

  /// The binder would look for the `x` of `x.upper()` among the sources, not in this scope.
  void refuse_method_call(const duckdb::FunctionExpression& call) const {
    const auto& path = call.GetQualifiedName().Path();
    if (path.size() < 2 || path[0] == "main" || path[0] == "system") return;
    const auto& first = path[0].GetIdentifierName();
    if (!unqualified(scope_, first).empty() || !of_qualifier(scope_, first).empty()) {
      throw QueryError("in " + call.ToString() + ", write the column as the function's first argument");
    }
  }

  const Scope& scope_;
  std::vector<duckdb::Identifier> parameters_;
};

std::vector<ScopeColumn> expand_star(const Scope& scope, const duckdb::StarExpression& star) {
  if (star.IsColumns() || !star.ReplaceList().empty() || !star.RenameList().empty()) {
    throw QueryError("a * here may only have EXCLUDE; for " + star.ToString() + " use .mutate() or .sql()");
  }
  const auto& qualifier = star.RelationName().GetIdentifierName();
  auto places = qualifier.empty() ? places_where(scope, std::mem_fn(&ScopeColumn::is_output))
                                  : of_qualifier(scope, qualifier);
  if (places.empty()) throw QueryError("there is no source " + qualifier + "; name one with .alias()");
  for (const auto& excluded : star.ExcludeList()) {
    const auto& name = excluded.column.GetIdentifierName();
    const auto matches = excluded.table.empty()
                             ? places_where(scope, [&](const auto& column) { return column.is_named(name); })
                             : qualified(scope, excluded.table.GetIdentifierName(), name);
    if (std::erase_if(places, [&](std::size_t i) { return std::ranges::count(matches, i) > 0; }) == 0) {
      throw QueryError("there is no column " + excluded.ToString() + " to exclude");
    }
  }
  std::vector<ScopeColumn> columns;
  for (const auto i : places)
    columns.push_back({.name = scope.columns[i].name, .value = scope.columns[i].value});
  return columns;
}

}  // namespace

duckdb::vector<ParsedExpression> parse_expressions(const std::string& text) {
  try {
    auto parser = duckdb::Parser::GetBuiltinParser();
    // Whatever is not a select list alone, such as `a FROM t`, fails to parse or shows as another last item.
    auto list = parser.ParseExpressionList(text + "\n, 0 AS deltaic_end");
    if (list.back()->GetAlias() != "deltaic_end") throw QueryError("expected only expressions");
    list.pop_back();
    return list;
  } catch (const std::exception& error) {
    const auto cause = duckdb::ErrorData(error).RawMessage();
    throw QueryError("cannot parse `" + text + "`: " + cause.substr(0, cause.find('\n')));
  }
}

ParsedExpression parse_expression(const std::string& text) {
  auto list = parse_expressions(text);
  if (list.size() != 1 || list[0]->HasAlias())
    throw QueryError("`" + text + "` must be one expression, without a name");
  return std::move(list[0]);
}

bool ScopeColumn::has_alias(const std::string& alias) const {
  return std::ranges::any_of(aliases, [&](const auto& known) { return StringUtil::CIEquals(known, alias); });
}

std::string ScopeColumn::qualified_name() const {
  if (!aliases.empty()) return aliases.front() + "." + name;
  return source ? "s" + std::to_string(*source) + "." + name : name;
}

std::size_t Scope::find(const std::string& name) const {
  auto places = unqualified(*this, name);
  if (const auto dot = name.find('.'); places.empty() && dot != std::string::npos) {
    places = qualified(*this, name.substr(0, dot), name.substr(dot + 1));
  }
  return only(*this, places, name);
}

ParsedExpression Scope::resolve(ParsedExpression expression) const {
  Resolver(*this).resolve(expression);
  return expression;
}

ParsedExpression Scope::resolve(const std::string& text) const {
  return unqualified(*this, text).empty() ? resolve(parse_expression(text))
                                          : columns[find(text)].value->Copy();
}

std::vector<ScopeColumn> Scope::select(const std::string& list) const {
  std::vector<ScopeColumn> selected;
  for (auto& item : parse_expressions(list)) {
    if (item->GetExpressionClass() == ExpressionClass::STAR) {
      std::ranges::move(expand_star(*this, item->Cast<duckdb::StarExpression>()),
                        std::back_inserter(selected));
      continue;
    }
    auto name = item->GetName().GetIdentifierName();
    item->ClearAlias();
    selected.push_back({.name = std::move(name), .value = resolve(std::move(item))});
  }
  return selected;
}

std::vector<ScopeColumn> Scope::output() const {
  std::vector<ScopeColumn> result;
  for (const auto& column : columns) {
    if (!column.is_output()) continue;
    const auto twin =
        std::ranges::find_if(result, [&](const auto& other) { return other.is_named(column.name); });
    if (twin != result.end()) {
      throw QueryError("two output columns are named " + column.name + " (" + twin->qualified_name() +
                       " and " + column.qualified_name() + "); choose or rename them with .select()");
    }
    result.push_back(column);
  }
  return result;
}

}  // namespace deltaic::frames
