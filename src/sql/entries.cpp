#include "sql/entries.hpp"

#include <duckdb/catalog/catalog_entry/macro_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/type_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/view_catalog_entry.hpp>
#include <duckdb/parser/constraints/list.hpp>
#include <duckdb/parser/parsed_data/create_macro_info.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/parser/parsed_data/create_type_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/planner/tableref/bound_at_clause.hpp>
#include <duckdb/storage/statistics/base_statistics.hpp>
#include <duckdb/storage/table_storage_info.hpp>

#include "sql/catalog.hpp"
#include "sql/scan_function.hpp"
#include "sql/sequences.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::Identifier;

duckdb::Value comment_on(const store::Definition& definition, const std::string& column = {}) {
  const auto found = definition.comments.find(column);
  return found != definition.comments.end() ? duckdb::Value(found->second) : duckdb::Value();
}

duckdb::unique_ptr<duckdb::Constraint> unique_on(const store::Definition& table,
                                                 const std::vector<std::size_t>& columns, bool is_primary) {
  duckdb::vector<Identifier> names;
  for (const std::size_t column : columns) names.emplace_back(table.columns[column].name);
  return duckdb::make_uniq<duckdb::UniqueConstraint>(std::move(names), is_primary);
}

std::shared_ptr<StoreTable> make_table(duckdb::ClientContext& context, duckdb::SchemaCatalogEntry& schema,
                                       const store::Object& object, std::size_t columns) {
  const store::Definition& definition = *object.definition;
  const auto parse = [&](const std::string& sql) {
    return duckdb::Parser(context).ParseSingleExpression(sql);
  };
  duckdb::CreateTableInfo info(schema, Identifier(definition.name.name));
  for (std::size_t i = 0; i < columns; ++i) {
    const store::Column& column = definition.columns[i];
    duckdb::ColumnDefinition entry(Identifier(column.name), column.type);
    if (!column.default_sql.empty()) entry.SetDefaultValue(parse(column.default_sql));
    if (column.is_generated()) entry.SetGeneratedExpression(parse(column.generated_sql));
    entry.SetComment(comment_on(definition, column.name));
    info.columns.AddColumn(std::move(entry));
    if (column.not_null)
      info.constraints.push_back(duckdb::make_uniq<duckdb::NotNullConstraint>(duckdb::LogicalIndex(i)));
  }
  if (definition.has_reliable_key())
    info.constraints.push_back(unique_on(definition, definition.primary_key, true));
  for (const store::DeclaredIndex& index : definition.indexes) {
    if (index.name.empty() && std::ranges::max(index.columns) < columns)
      info.constraints.push_back(unique_on(definition, index.columns, false));
  }
  for (const std::string& check : definition.checks) {
    info.constraints.push_back(duckdb::make_uniq<duckdb::CheckConstraint>(parse(check)));
  }
  return std::make_shared<StoreTable>(schema, info, object);
}

duckdb::unique_ptr<duckdb::CreateInfo> parse_create(duckdb::ClientContext& context,
                                                    duckdb::SchemaCatalogEntry& schema,
                                                    const store::Definition& definition) {
  duckdb::Parser parser(context);
  parser.ParseQuery(definition.sql);
  auto info = std::move(parser.statements.front()->Cast<duckdb::CreateStatement>().info);
  info->SetQualifiedName(schema.GetQualifiedName(Identifier(definition.name.name)));
  return info;
}

std::shared_ptr<duckdb::CatalogEntry> make_macro(duckdb::ClientContext& context,
                                                 duckdb::SchemaCatalogEntry& schema,
                                                 const store::Definition& definition) {
  const auto created = parse_create(context, schema, definition);
  auto& info = created->Cast<duckdb::CreateMacroInfo>();
  // The types of the parameters are kept as columns, since a type that they name may be gone.
  auto column = definition.columns.begin();
  for (const auto& macro : info.macros) {
    for (duckdb::LogicalType& type : macro->types) {
      if (type.id() != duckdb::LogicalTypeId::UNKNOWN) type = (column++)->type;
    }
  }
  return std::shared_ptr<duckdb::CatalogEntry>(
      duckdb::MacroCatalogEntry::Create(schema.catalog, schema, info).release());
}

std::shared_ptr<duckdb::CatalogEntry> make_plain_entry(duckdb::ClientContext& context,
                                                       duckdb::SchemaCatalogEntry& schema,
                                                       const store::Object& object, std::size_t columns) {
  const store::Definition& definition = *object.definition;
  if (store::has_rows(definition.kind.category())) return make_table(context, schema, object, columns);
  if (definition.kind.is<store::Macro>()) return make_macro(context, schema, definition);
  if (definition.kind.is<store::UserType>()) {
    duckdb::CreateTypeInfo info(definition.name.name, definition.columns.front().type);
    return std::make_shared<duckdb::TypeCatalogEntry>(schema.catalog, schema, info);
  }
  if (definition.kind.is<store::Sequence>()) return make_sequence_entry(schema, object);
  const auto info = parse_create(context, schema, definition);
  for (const auto& [column, comment] : definition.comments) {
    if (!column.empty())
      info->Cast<duckdb::CreateViewInfo>().column_comments_map[Identifier(column)] = duckdb::Value(comment);
  }
  auto view = std::make_shared<duckdb::ViewCatalogEntry>(schema.catalog, schema,
                                                         info->Cast<duckdb::CreateViewInfo>());
  view->sql = definition.sql;
  return view;
}

store::Version version_of(const duckdb::BoundAtClause& at) {
  const duckdb::Value& version = at.GetValue();
  if (at.Unit() != "version" || !version.type().IsIntegral() || version.IsNull() ||
      version < duckdb::Value::BIGINT(0)) {
    throw duckdb::BinderException("AT takes the number of a version, as in AT (VERSION => 5)");
  }
  return version.GetValue<store::Version>();
}

}  // namespace

StoreTable::StoreTable(duckdb::SchemaCatalogEntry& owner, duckdb::CreateTableInfo& info,
                       const store::Object& object)
    : TableCatalogEntry(owner.catalog, owner, info),
      id_(object.id),
      definition_(object.definition),
      columns_(std::move(info.columns)) {}

std::size_t StoreTable::stored_column(duckdb::column_t column) {
  if (column == duckdb::VIRTUAL_COLUMN_START) return store::kFileColumn;
  return column == duckdb::COLUMN_IDENTIFIER_ROW_ID ? store::kRowIdColumn : column;
}

duckdb::virtual_column_map_t StoreTable::GetVirtualColumns() const {
  duckdb::virtual_column_map_t columns = TableCatalogEntry::GetVirtualColumns();
  const store::Connector* connector = definition_->kind.connector();
  const bool reads_files =
      connector != nullptr && connector->uri != "-" && !connector->uri.starts_with("kafka://") &&
      !connector->settings.contains("table") && !connector->settings.contains("connector");
  if (reads_files)
    columns.try_emplace(duckdb::VIRTUAL_COLUMN_START, Identifier("_file"), duckdb::LogicalType::VARCHAR);
  return columns;
}

duckdb::unique_ptr<duckdb::BaseStatistics> StoreTable::GetStatistics(duckdb::ClientContext& /*context*/,
                                                                     duckdb::column_t /*column*/) {
  return nullptr;
}

duckdb::TableFunction StoreTable::GetScanFunction(duckdb::ClientContext& /*context*/,
                                                  duckdb::unique_ptr<duckdb::FunctionData>& data) {
  data = duckdb::make_uniq<ScanData>(shared_from_this());
  return scan_function();
}

duckdb::TableFunction StoreTable::GetScanFunction(duckdb::ClientContext& context,
                                                  duckdb::unique_ptr<duckdb::FunctionData>& data,
                                                  const duckdb::EntryLookupInfo& lookup) {
  duckdb::TableFunction function = GetScanFunction(context, data);
  if (const auto at = lookup.GetAtClause()) data->Cast<ScanData>().version = version_of(*at);
  return function;
}

duckdb::TableStorageInfo StoreTable::GetStorageInfo(duckdb::ClientContext& context) {
  duckdb::TableStorageInfo info;
  if (const auto object = transaction_of(context).find(id_)) info.cardinality = object->contents.rows;
  const std::vector<std::size_t> written = definition_->written_columns();
  const auto add = [&](const std::vector<std::size_t>& columns, bool is_unique, bool is_primary) {
    duckdb::IndexInfo& index = info.index_info.emplace_back();
    index.is_unique = is_unique;
    index.is_primary = is_primary;
    index.is_foreign = false;
    for (const std::size_t column : columns)
      index.column_set.insert(std::ranges::find(written, column) - written.begin());
  };
  if (definition_->has_reliable_key()) add(definition_->primary_key, true, true);
  for (const store::DeclaredIndex& index : definition_->indexes)
    add(index.columns, index.is_unique && index.expressions.empty(), false);
  return info;
}

std::shared_ptr<duckdb::CatalogEntry> make_entry(duckdb::ClientContext& context,
                                                 duckdb::SchemaCatalogEntry& schema,
                                                 const store::Object& object, std::size_t columns) {
  auto entry = make_plain_entry(context, schema, object, columns);
  entry->comment = comment_on(*object.definition);
  return entry;
}

}  // namespace deltaic::sql
