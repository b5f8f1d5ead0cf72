#include "frames/chains/relation.hpp"

#include "deltaic/text.hpp"
#include "frames/compiler/output.hpp"
#include "sql/digest.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::StringUtil;

/// A merge puts it before a name that is taken.
constexpr std::string_view kRight = "right_";

const store::Column* find_column(const Relation& relation, const std::string& name) {
  const auto found = std::ranges::find_if(
      relation.columns, [&](const store::Column& column) { return StringUtil::CIEquals(column.name, name); });
  return found == relation.columns.end() ? nullptr : &*found;
}

struct FieldPath {
  /// A column's, and those of the fields below it. Empty if there is no such field.
  Texts names;
  duckdb::LogicalType type;
};

FieldPath path_of(const Relation& relation, const std::string& field) {
  Texts names = relation.has(field) ? Texts{field} : StringUtil::Split(field, ".");
  const store::Column* column = names.empty() ? nullptr : find_column(relation, names[0]);
  if (column == nullptr) return {};
  const duckdb::LogicalType* type = &column->type;
  for (const std::string& name : std::span(names).subspan(1)) {
    if (type->id() != duckdb::LogicalTypeId::STRUCT) return {};
    const auto& fields = duckdb::StructType::GetChildTypes(*type);
    const auto found = std::ranges::find_if(fields, [&](const auto& child) { return child.first == name; });
    if (found == fields.end()) return {};
    type = &found->second;
  }
  return {std::move(names), *type};
}

Texts field_names(const Relation& relation) {
  Texts names;
  for (const store::Column& column : relation.columns) {
    names.push_back(column.name);
    if (column.type.id() != duckdb::LogicalTypeId::STRUCT) continue;
    for (const auto& [name, type] : duckdb::StructType::GetChildTypes(column.type))
      names.push_back(column.name + '.' + name.GetIdentifierName());
  }
  return names;
}

/// It errs towards yes.
bool mentions_tied(const Relation& input, const std::string& sql) {
  const std::string text = StringUtil::Lower(sql);
  return std::ranges::any_of(input.tied, [&](const std::string& name) {
    return text.find(StringUtil::Lower(name)) != std::string::npos;
  });
}

}  // namespace

Relation Relation::of(database::Connection& connection, std::string query,
                      std::initializer_list<const Relation*> inputs) {
  const views::QueryShape shape = describe(connection, query);
  Relation relation{.query = std::move(query)};
  for (std::size_t i = 0; i < shape.names.size(); ++i) {
    const std::string& name = shape.names[i];
    if (name == kRecord) continue;
    if (relation.has(name))
      throw QueryError("the chain has two columns named " + name + "; rename one with AS");
    relation.columns.push_back({name, shape.types[i]});
    const auto has_it = [&](const Relation* input) { return input->has(name); };
    const auto derives_it = [&](const Relation* input) {
      return input->has(name) && !input->compared.contains(name);
    };
    if (std::ranges::any_of(inputs, has_it) && std::ranges::none_of(inputs, derives_it))
      relation.compared.insert(name);
    const auto ties_it = [&](const Relation* input) {
      return input->tied.contains(name) ||
             (name.starts_with(kRight) && input->tied.contains(name.substr(kRight.size())));
    };
    if (std::ranges::any_of(inputs, ties_it)) relation.tied.insert(name);
  }
  for (const Relation* input : inputs)
    relation.sources.insert(relation.sources.end(), input->sources.begin(), input->sources.end());
  return relation;
}

Frame Relation::frame() const {
  Texts names;
  for (const store::Column& column : columns) names.push_back(column.name);
  names.emplace_back(kRecord);
  return {"(" + query + ")", names};
}

bool Relation::has(const std::string& column) const { return find_column(*this, column) != nullptr; }

bool Relation::has_fields(const Texts& fields) const {
  return std::ranges::all_of(fields, [&](const std::string& field) { return find_field(field).has_value(); });
}

Texts Relation::all_columns() const {
  Texts names;
  for (const store::Column& column : columns) names.push_back(sql_identifier(column.name));
  return names;
}

std::optional<std::string> Relation::find_field(const std::string& field) const {
  Texts path = path_of(*this, field).names;
  if (path.empty()) return std::nullopt;
  for (std::string& name : path) name = sql_identifier(name);
  return joined(path, ".");
}

Texts Relation::require_fields(const Texts& fields, const std::string& option) const {
  Texts found;
  for (const std::string& field : fields) {
    const auto sql = find_field(field);
    if (!sql)
      throw QueryError(option + ": there is no field " + field + "; there are " + joined(field_names(*this)));
    found.push_back(*sql);
  }
  return found;
}

Texts Relation::expressions(const Texts& fields) const {
  Texts found;
  // The line feed ends any comment.
  for (const std::string& field : fields) found.push_back(find_field(field).value_or(field + '\n'));
  return found;
}

duckdb::LogicalType Relation::type_of(const std::string& field) const { return path_of(*this, field).type; }

bool Relation::is_compared(const std::string& field) const {
  const Texts path = path_of(*this, field).names;
  return !path.empty() && compared.contains(path[0]);
}

bool Relation::is_tied(const std::string& field) const {
  const Texts path = path_of(*this, field).names;
  return !path.empty() && tied.contains(path[0]);
}

std::string joined(const Texts& texts, const std::string& separator) {
  std::string result;
  for (const std::string& text : texts) result += (&text == texts.data() ? "" : separator) + text;
  return result;
}

std::string digest_of(const Texts& values) { return sql::kDigestFunction + ('(' + joined(values) + ')'); }

std::string same_values(const Texts& left, const Texts& right) {
  Texts conditions;
  for (std::size_t i = 0; i < left.size(); ++i)
    conditions.push_back("(" + left[i] + ") IS NOT DISTINCT FROM (" + right[i] + ")");
  return joined(conditions, " AND ");
}

Texts numbered(const std::string& stem, const Texts& values) {
  Texts items = numbered_names(stem, values.size());
  for (std::size_t i = 0; i < values.size(); ++i) items[i] = "(" + values[i] + ") AS " + items[i];
  return items;
}

Texts numbered_names(const std::string& stem, std::size_t count) {
  Texts names;
  for (std::size_t i = 0; i < count; ++i) names.push_back(stem + std::to_string(i));
  return names;
}

Relation as_new_records(database::Connection& connection, const std::string& query, const Relation& input) {
  Relation rows = Relation::of(connection, query, {&input});
  Frame frame = rows.frame();
  frame.mutate({computed(kRecord, digest_of(rows.all_columns()))});
  rows.query = frame.to_sql();
  rows.compared.clear();
  return rows;
}

ScopeColumn computed(const std::string& name, const std::string& expression) {
  return {.name = name, .value = parse_expression(expression)};
}

void check_column_name(const std::string& name) {
  if (name.empty() || StringUtil::Lower(name).starts_with("_deltaic"))
    throw QueryError("a column cannot be named '" + name + "'");
}

Texts with_column(const Relation& input, const std::string& column, const std::string& value) {
  Texts items = input.all_columns();
  const store::Column* old = find_column(input, column);
  (old != nullptr ? items[old - input.columns.data()] : items.emplace_back()) =
      value + " AS " + sql_identifier(column);
  return items;
}

Relation filter(database::Connection& connection, const Relation& input, const std::string& predicate) {
  Frame frame = input.frame();
  frame.filter(predicate + '\n');
  return Relation::of(connection, frame.to_sql(), {&input});
}

Relation mutate(database::Connection& connection, const Relation& input, const std::string& column,
                const std::string& expression) {
  check_column_name(column);
  Frame frame = input.frame();
  frame.mutate({computed(column, expression)});
  Relation result = Relation::of(connection, frame.to_sql(), {&input});
  result.compared.erase(column);
  if (mentions_tied(input, expression)) result.tied.insert(column);
  return result;
}

Relation select(database::Connection& connection, const Relation& input, const Texts& fields) {
  if (fields.empty()) throw QueryError("select needs a field");
  std::string list = joined(input.expressions(fields));
  // A star has brought it along already.
  if (std::ranges::count(describe(connection, input.frame().selecting(list)).names, kRecord) == 0)
    list.append(", ").append(kRecord);
  Relation result = Relation::of(connection, input.frame().selecting(list), {&input});
  result.compared.clear();
  for (const std::string& field : fields) {
    if (input.compared.contains(field)) result.compared.insert(field);
  }
  const auto computes_tied = [&](const std::string& field) {
    return !input.has(field) && mentions_tied(input, field);
  };
  for (const store::Column& column : result.columns) {
    if (std::ranges::count(fields, column.name) == 0 && std::ranges::any_of(fields, computes_tied))
      result.tied.insert(column.name);
  }
  return result;
}

Relation distinct(database::Connection& connection, const Relation& input, const Texts& fields) {
  const std::string columns = joined(input.all_columns());
  const auto is_named = [&](const store::Column& column) {
    return std::ranges::count(fields, column.name) > 0;
  };
  const std::string by = joined(input.expressions(fields));
  if (fields.empty() ||
      (fields.size() == input.columns.size() && std::ranges::all_of(input.columns, is_named)))
    return as_new_records(connection, input.frame().selecting("DISTINCT " + columns), input);
  Frame frame = input.frame();
  frame.mutate({computed("_deltaic_place", "row_number() OVER (PARTITION BY " + by + " ORDER BY " + columns +
                                               ", " + kRecord + ")")});
  frame.nest();
  frame.filter("_deltaic_place = 1");
  return Relation::of(connection, frame.selecting(columns + ", " + kRecord), {&input});
}

Relation limit(database::Connection& connection, const Relation& input, std::uint64_t count) {
  return Relation::of(connection,
                      "SELECT *" + input.from() + " ORDER BY " + joined(input.all_columns()) + ", " +
                          kRecord + " LIMIT " + std::to_string(std::min<std::uint64_t>(count, INT64_MAX / 2)),
                      {&input});
}

Relation group_by(database::Connection& connection, const Relation& input, const Texts& by,
                  const Named<std::string>& metrics) {
  if (by.empty() && metrics.empty()) throw QueryError("group_by needs a metric, or fields to group by");
  std::vector<ScopeColumn> groups;
  for (const std::string& field : input.expressions(by)) {
    for (ParsedExpression& value : parse_expressions(field)) {
      std::string name = value->GetName().GetIdentifierName();
      value->ClearAlias();
      groups.push_back({.name = std::move(name), .value = std::move(value)});
    }
  }
  std::vector<ScopeColumn> values;
  for (const auto& [name, metric] : metrics) values.push_back(computed(name, metric));
  return as_new_records(connection, input.frame().aggregating(std::move(groups), values), input);
}

}  // namespace deltaic::frames::chains
