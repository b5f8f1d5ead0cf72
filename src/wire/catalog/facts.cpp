#include "wire/catalog/facts.hpp"

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/planner/binder.hpp>

#include "database/status_function.hpp"
#include "sql/definitions.hpp"
#include "sql/indexes.hpp"
#include "views/chain_views.hpp"
#include "wire/protocol/types.hpp"

namespace deltaic::wire {
namespace {

using duckdb::LogicalType;
using duckdb::StringUtil;
using Fact = duckdb::Value;

/// PostgreSQL gives its own objects the oids below the first. An object's indexes and checks follow its own.
constexpr std::int64_t kFirstOid = 16384;
constexpr std::int64_t kOidsOfAnObject = 256;
constexpr std::int64_t kDefaultSchemaOid = 2200;

std::int64_t oid_for(const store::Object& object) {
  return kFirstOid + static_cast<std::int64_t>(object.id) * kOidsOfAnObject;
}

Fact whole(std::int64_t number) { return Fact::BIGINT(number); }
Fact unless_empty(const std::string& text) { return text.empty() ? Fact() : Fact(text); }

/// In quotes only where PostgreSQL's clients would need them.
std::string shown(const std::string& name) {
  return StringUtil::Lower(name) == name ? duckdb::SQLIdentifier::ToString(name)
                                         : duckdb::SQLQuotedIdentifier::ToString(name);
}

class FactFinder {
 public:
  FactFinder(sql::Session& session, Facts& facts) : session_(session), facts_(facts) {}

  void find() {
    for (const ScalarType& type : scalar_types()) add_type(type);
    add_schema(kDefaultSchemaOid, store::kDefaultSchema);
    for (const auto& [id, object] : session_.transaction().objects()) {
      const store::Name& name = object->definition->name;
      if (object->kind().is<store::Schema>() && name.name != views::kChainSchema)
        add_schema(oid_for(*object), name.name);
      if (database::is_users_own(*object) && object->category() <= store::Category::kSqlView)
        add_relation(*object);
    }
  }

 private:
  void add(const char* table, std::vector<Fact> row) { facts_.tables[table].push_back(std::move(row)); }
  void answer(const std::string& question, std::int64_t oid, std::string text) {
    facts_.answers[question + " " + std::to_string(oid)] = std::move(text);
  }

  void add_type(const ScalarType& type) {
    add("types", {whole(type.oid), whole(type.array_oid), type.name, whole(type.size),
                  std::string(1, type.category), type.functions});
    for (const WireType each : {WireType{&type, false}, WireType{&type, true}}) {
      answer("type", each.oid(), each.sql_name());
      for (const std::string& name : {each.sql_name(), std::string(type.name) + (each.is_array ? "[]" : "")})
        facts_.answers["type_oid " + name] = std::to_string(each.oid());
    }
  }

  void add_schema(std::int64_t oid, const std::string& name) {
    add("schemas", {whole(oid), name});
    answer("namespace", oid, shown(name));
    facts_.answers["namespace_oid " + name] = std::to_string(oid);
  }

  std::int64_t schema_oid(const store::Name& name) const {
    const store::ObjectPtr schema = session_.transaction().find({"", name.schema}, store::Category::kSchema);
    return schema ? oid_for(*schema) : kDefaultSchemaOid;
  }

  void add_class(std::int64_t oid, const store::Name& name, const char* kind, std::uint64_t rows,
                 std::size_t columns, std::size_t checks, bool has_index) {
    add("relations", {whole(oid), whole(schema_oid(name)), name.name, kind,
                      Fact::DOUBLE(static_cast<double>(rows)), whole(static_cast<std::int64_t>(columns)),
                      whole(static_cast<std::int64_t>(checks)), Fact::BOOLEAN(has_index)});
    answer("name", oid,
           (name.schema == store::kDefaultSchema ? "" : shown(name.schema) + ".") + shown(name.name));
    answer("schema", oid, name.schema);
    facts_.answers["oid " + StringUtil::Lower(name.to_sql())] = std::to_string(oid);
  }

  /// None if it does not bind for this client.
  std::vector<store::Column> columns_of_view(const store::Definition& view) const try {
    duckdb::Parser parser(session_.context());
    parser.ParseQuery("FROM " + sql::qualified(view.name));
    const duckdb::BoundStatement bound =
        duckdb::Binder::CreateBinder(session_.context())->Bind(*parser.statements.front());
    std::vector<store::Column> columns;
    for (std::size_t i = 0; i < bound.names.size(); ++i)
      columns.push_back({bound.names[i].GetIdentifierName(), bound.types[i]});
    return columns;
  } catch (const duckdb::Exception&) {
    return {};
  }

  std::string query_of_view(const store::Definition& view) const {
    duckdb::Parser parser(session_.context());
    parser.ParseQuery(view.sql);
    return parser.statements.front()
        ->Cast<duckdb::CreateStatement>()
        .info->Cast<duckdb::CreateViewInfo>()
        .query->ToString();
  }

  void add_relation(const store::Object& object) {
    const store::Definition& table = *object.definition;
    const std::int64_t oid = oid_for(object);
    const bool is_view = table.kind.is<store::SqlView>();
    const bool is_table = object.category() == store::Category::kTable;
    const std::vector<store::Column> columns = is_view ? columns_of_view(table) : table.columns;
    add_class(oid, table.name,
              is_view    ? "v"
              : is_table ? "r"
                         : "m",
              object.contents.rows, columns.size(), table.checks.size(),
              table.has_reliable_key() || !table.indexes.empty());
    if (!is_table) answer("query", oid, " " + (is_view ? query_of_view(table) : table.sql) + ";");
    add_comment(table, oid, "", 0);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const bool is_in_key = table.has_reliable_key() && std::ranges::count(table.primary_key, i) > 0;
      add_column(oid, i, columns[i], is_in_key);
      add_comment(table, oid, columns[i].name, i + 1);
    }
    std::int64_t part = oid;
    if (table.has_reliable_key())
      add_index(table, oid, ++part, {.is_unique = true, .columns = table.primary_key}, true);
    for (const store::DeclaredIndex& index : table.indexes) add_index(table, oid, ++part, index, false);
    for (std::size_t i = 0; i < table.checks.size(); ++i) {
      add("constraints",
          {whole(++part), whole(oid), whole(schema_oid(table.name)),
           table.name.name + "_check" + (i > 0 ? std::to_string(i) : ""), "c", whole(0), Fact()});
      answer("constraint", part, "CHECK (" + table.checks[i] + ")");
    }
  }

  void add_comment(const store::Definition& table, std::int64_t oid, const std::string& column,
                   std::size_t number) {
    const auto comment = table.comments.find(column);
    if (comment == table.comments.end()) return;
    add("comments", {whole(oid), whole(static_cast<std::int64_t>(number)), comment->second});
    answer("comment " + std::to_string(number), oid, comment->second);
  }

  void add_column(std::int64_t relation, std::size_t place, const store::Column& column, bool is_in_key) {
    const WireType type = WireType::of(column.type);
    add("columns", {whole(relation), whole(static_cast<std::int64_t>(place) + 1), column.name,
                    whole(type.oid()), whole(type.modifier), whole(type.size()), Fact::BOOLEAN(type.is_array),
                    Fact::BOOLEAN(column.not_null || is_in_key),
                    unless_empty(column.is_generated() ? column.generated_sql : column.default_sql),
                    Fact::BOOLEAN(column.is_generated())});
  }

  /// One without a name is also a constraint, which has the same oid.
  void add_index(const store::Definition& table, std::int64_t relation, std::int64_t oid,
                 const store::DeclaredIndex& index, bool is_primary) {
    duckdb::vector<std::string> parts(index.expressions.begin(), index.expressions.end());
    duckdb::vector<Fact> numbers(parts.size(), whole(0));
    std::string made_name = table.name.name;
    for (std::size_t i = 0; index.expressions.empty() && i < index.columns.size(); ++i) {
      const store::Column& column = table.columns[index.columns[i]];
      parts.push_back(shown(column.name));
      numbers.push_back(whole(static_cast<std::int64_t>(index.columns[i]) + 1));
      made_name += "_" + column.name;
      add_column(oid, i, {column.name, column.type}, false);
    }
    for (std::size_t i = 0; i < parts.size(); ++i) answer("index " + std::to_string(i + 1), oid, parts[i]);
    const std::string name = is_primary           ? table.name.name + "_pkey"
                             : index.name.empty() ? made_name + "_key"
                                                  : index.name;
    const std::string key = "(" + StringUtil::Join(parts, ", ") + ")";
    const Fact key_numbers = Fact::LIST(LogicalType::BIGINT, numbers);
    add_class(oid, {table.name.schema, name}, "i", 0, parts.size(), 0, false);
    add("indexes", {whole(oid), whole(relation), key_numbers, Fact::BOOLEAN(index.is_unique),
                    Fact::BOOLEAN(is_primary), index.expressions.empty() ? Fact() : Fact(key)});
    answer("index 0", oid,
           std::string("CREATE ") + (index.is_unique ? "UNIQUE " : "") + "INDEX " + shown(name) + " ON " +
               shown(table.name.schema) + "." + shown(table.name.name) + " USING hash " + key);
    if (!index.name.empty()) return;
    add("constraints", {whole(oid), whole(relation), whole(schema_oid(table.name)), name,
                        is_primary ? "p" : "u", whole(oid), key_numbers});
    answer("constraint", oid, (is_primary ? "PRIMARY KEY " : "UNIQUE ") + key);
  }

  sql::Session& session_;
  Facts& facts_;
};

}  // namespace

Facts::Facts(sql::Session& session) {
  session.context().RunFunctionInTransaction([&] { FactFinder(session, *this).find(); });
}

const Facts::Shape& Facts::shape_of(const std::string& table) {
  const LogicalType number = LogicalType::BIGINT;
  const LogicalType text = LogicalType::VARCHAR;
  const LogicalType flag = LogicalType::BOOLEAN;
  static const std::map<std::string, Shape> kShapes{
      {"types",
       {{"oid", "array_oid", "name", "size", "category", "functions"},
        {number, number, text, number, text, text}}},
      {"schemas", {{"oid", "name"}, {number, text}}},
      {"relations",
       {{"oid", "schema_oid", "name", "kind", "row_count", "column_count", "check_count", "has_index"},
        {number, number, text, text, LogicalType::DOUBLE, number, number, flag}}},
      {"columns",
       {{"relation", "number", "name", "type_oid", "modifier", "size", "is_array", "not_null", "expression",
         "is_generated"},
        {number, number, text, number, number, number, flag, flag, text, flag}}},
      {"indexes",
       {{"oid", "relation", "numbers", "is_unique", "is_primary", "expressions"},
        {number, number, LogicalType::LIST(number), flag, flag, text}}},
      {"constraints",
       {{"oid", "relation", "schema_oid", "name", "kind", "index_oid", "numbers"},
        {number, number, number, text, text, number, LogicalType::LIST(number)}}},
      {"comments", {{"relation", "number", "comment"}, {number, number, text}}},
      {"settings", {{"name", "setting"}, {text, text}}},
  };
  if (!kShapes.contains(table)) throw QueryError("there is no table or view named " + table);
  return kShapes.at(table);
}

std::optional<std::string> Facts::oid_of(duckdb::ClientContext& context, const std::string& name) const {
  const auto parts = duckdb::QualifiedName::ParseComponents(name);
  std::vector<std::string> schemas;
  for (const auto& entry : duckdb::ClientData::Get(context).catalog_search_path->Get())
    schemas.push_back(entry.GetSchema().GetIdentifierName());
  if (parts.size() > 1) schemas = {parts[parts.size() - 2].GetIdentifierName()};
  for (const std::string& schema : schemas) {
    const auto found =
        parts.empty()
            ? answers.end()
            : answers.find("oid " +
                           StringUtil::Lower(store::Name{schema, parts.back().GetIdentifierName()}.to_sql()));
    if (found != answers.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace deltaic::wire
