#include "sql/indexes.hpp"

#include <duckdb/catalog/catalog_entry/index_catalog_entry.hpp>
#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include "deltaic/error.hpp"
#include "sql/binding.hpp"
#include "sql/clock_watch.hpp"
#include "sql/instance.hpp"
#include "sql/session.hpp"
#include "sql/table_expressions.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::sql {
namespace {

class StoreIndex final : public duckdb::IndexCatalogEntry {
 public:
  StoreIndex(duckdb::SchemaCatalogEntry& owner, duckdb::CreateIndexInfo& info)
      : IndexCatalogEntry(owner.catalog, owner, info), table_(info.table) {}

  duckdb::Identifier GetSchemaName() const override { return schema.name; }
  duckdb::Identifier GetTableName() const override { return table_; }

 private:
  duckdb::Identifier table_;
};

/// A row's key must stay the same for as long as the row does.
void check_expression(duckdb::ClientContext& context, const store::Definition& table,
                      const store::DeclaredIndex& index, const std::string& sql) {
  const BindingScope scope(context);
  const char* varies = why_it_varies(context, sql, table);
  const auto is_macro = [&](store::ObjectId id) {
    return transaction_of(context).get(id)->kind().is<store::Macro>();
  };
  const char* flaw = index.columns.empty() ? "it reads no column"
                     : varies != nullptr   ? varies
                     : std::ranges::any_of(scope.objects(), is_macro)
                         ? "it calls a macro, which could be replaced"
                         : nullptr;
  if (flaw != nullptr) throw QueryError("the index " + index.name + " cannot be on " + sql + ": " + flaw);
}

/// With each generated column's own expression in its place, as DuckDB reads it.
void expand_generated(duckdb::ClientContext& context, const store::Definition& table,
                      duckdb::unique_ptr<duckdb::ParsedExpression>& part) {
  if (part->GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF) {
    const auto column =
        table.find_column(part->Cast<duckdb::ColumnRefExpression>().GetColumnName().GetIdentifierName());
    if (!column || !table.columns[*column].is_generated()) return;
    part = duckdb::make_uniq<duckdb::CastExpression>(
        table.columns[*column].type,
        duckdb::Parser(context).ParseSingleExpression(table.columns[*column].generated_sql));
  }
  duckdb::ParsedExpressionIterator::EnumerateChildren(
      *part,
      [&](duckdb::unique_ptr<duckdb::ParsedExpression>& child) { expand_generated(context, table, child); });
}

store::DeclaredIndex index_from(duckdb::ClientContext& context, const store::Definition& table,
                                const duckdb::CreateIndexInfo& info) {
  store::DeclaredIndex index{info.GetIndexName().GetIdentifierName(),
                             info.constraint_type != duckdb::IndexConstraintType::NONE};
  bool is_plain = true;
  for (const auto& given : info.parsed_expressions) {
    auto part = given->Copy();
    expand_generated(context, table, part);
    const std::string& sql =
        index.expressions.emplace_back(with_column_renamed(context, part->ToString(), table));
    const std::vector<std::size_t> read = columns_in(context, sql, table);
    is_plain &= read.size() == 1 && bind_over(context, sql, table, read)->GetExpressionClass() ==
                                        duckdb::ExpressionClass::BOUND_REF;
    for (const std::size_t column : read) {
      if (std::ranges::count(index.columns, column) == 0) index.columns.push_back(column);
    }
  }
  if (is_plain) index.expressions.clear();
  for (const std::string& sql : index.expressions) check_expression(context, table, index, sql);
  return index;
}

}  // namespace

std::vector<IndexPlace> indexes_in(const store::Transaction& transaction, const std::string& schema) {
  std::vector<IndexPlace> places;
  for (const auto& [id, object] : transaction.objects()) {
    const store::Definition& table = *object->definition;
    for (std::size_t i = 0;
         i < table.indexes.size() && duckdb::StringUtil::CIEquals(table.name.schema, schema); ++i) {
      if (!table.indexes[i].name.empty()) places.push_back({object, i});
    }
  }
  return places;
}

std::optional<IndexPlace> find_index(const store::Transaction& transaction, const store::Name& name) {
  for (const IndexPlace& place : indexes_in(transaction, name.schema)) {
    if (duckdb::StringUtil::CIEquals(place.index().name, name.name)) return place;
  }
  return std::nullopt;
}

std::shared_ptr<duckdb::CatalogEntry> make_index_entry(duckdb::ClientContext& context,
                                                       duckdb::SchemaCatalogEntry& schema,
                                                       const IndexPlace& place) {
  const store::DeclaredIndex& index = place.index();
  duckdb::CreateIndexInfo info;
  info.SetQualifiedName(schema.GetQualifiedName(duckdb::Identifier(index.name)));
  info.table = duckdb::Identifier(place.table->definition->name.name);
  info.index_type = "ART";
  info.constraint_type =
      index.is_unique ? duckdb::IndexConstraintType::UNIQUE : duckdb::IndexConstraintType::NONE;
  info.column_ids.assign(index.columns.begin(), index.columns.end());
  for (const std::string& part : key_parts(*place.table->definition, index)) {
    info.expressions.push_back(duckdb::Parser(context).ParseSingleExpression(part));
    info.parsed_expressions.push_back(info.expressions.back()->Copy());
  }
  if (index.comment) info.comment = duckdb::Value(*index.comment);
  return std::make_shared<StoreIndex>(schema, info);
}

void create_index(duckdb::ClientContext& context, store::ObjectId id, const duckdb::CreateIndexInfo& info) {
  store::Transaction& transaction = transaction_of(context);
  const store::ObjectPtr table = transaction.get(id);
  const store::DeclaredIndex index = index_from(context, *table->definition, info);
  if (!info.index_type.empty() && !duckdb::StringUtil::CIEquals(info.index_type, "ART"))
    throw QueryError("the index " + index.name + " cannot be of the type " + info.index_type +
                     "; leave out USING");
  if (!table->kind().keeps_rows())
    throw QueryError(table->name() + " does not keep its rows, so it can have no index");
  if (const auto taken = find_index(transaction, {table->definition->name.schema, index.name})) {
    if (info.on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT) return;
    throw QueryError("an index named " + index.name + " already exists, on " + taken->table->name());
  }
  store::declare_index(transaction, id, index);
}

void drop_index(store::Transaction& transaction, const IndexPlace& place) {
  transaction.edit_definition(place.table->id, [&](store::Definition& table) {
    table.indexes.erase(table.indexes.begin() + static_cast<std::ptrdiff_t>(place.number));
  });
  store::fit_indexes(transaction, place.table->id);
}

bool keep_if_same(duckdb::ClientContext& context, const duckdb::CreateIndexInfo& info) {
  store::Transaction& transaction = transaction_of(context);
  const duckdb::Identifier& schema = info.GetQualifiedName().Schema();
  const bool is_default = schema.empty() || schema == kCatalogName;
  const auto known = find_index(transaction, {is_default ? store::kDefaultSchema : schema.GetIdentifierName(),
                                              info.GetIndexName().GetIdentifierName()});
  if (!known) return false;
  if (info.on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT) return true;
  if (const store::Definition& table = *known->table->definition; info.table == table.name.name) {
    store::DeclaredIndex wanted = index_from(context, table, info);
    wanted.comment = known->index().comment;
    if (wanted == known->index()) return true;
  }
  drop_index(transaction, *known);
  return false;
}

std::vector<std::string> key_parts(const store::Definition& table, const store::DeclaredIndex& index) {
  std::vector<std::string> parts = index.expressions;
  for (std::size_t i = 0; index.expressions.empty() && i < index.columns.size(); ++i)
    parts.push_back(
        duckdb::ColumnRefExpression(duckdb::Identifier(table.columns[index.columns[i]].name)).ToString());
  return parts;
}

}  // namespace deltaic::sql
