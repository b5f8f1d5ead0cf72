#include "sql/schema.hpp"

#include <duckdb/parser/parsed_data/alter_info.hpp>
#include <duckdb/parser/parsed_data/create_macro_info.hpp>
#include <duckdb/parser/parsed_data/create_type_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/parsed_data/drop_info.hpp>
#include <duckdb/planner/parsed_data/bound_create_table_info.hpp>

#include "sql/alter.hpp"
#include "sql/binding.hpp"
#include "sql/catalog.hpp"
#include "sql/confinement.hpp"
#include "sql/definitions.hpp"
#include "sql/errors.hpp"
#include "sql/indexes.hpp"
#include "sql/sequences.hpp"
#include "sql/table_expressions.hpp"
#include "sql/user_functions.hpp"

namespace deltaic::sql {
namespace {

using duckdb::CatalogType;
using store::Category;

/// The kind under whose names DuckDB's type of entry is found.
std::optional<Category> kind_for(CatalogType type) {
  switch (type) {
    case CatalogType::TABLE_ENTRY:
      return Category::kTable;
    case CatalogType::VIEW_ENTRY:
      return Category::kSqlView;
    case CatalogType::TYPE_ENTRY:
      return Category::kType;
    case CatalogType::SEQUENCE_ENTRY:
      return Category::kSequence;
    case CatalogType::MACRO_ENTRY:
    case CatalogType::SCALAR_FUNCTION_ENTRY:
    case CatalogType::AGGREGATE_FUNCTION_ENTRY:
    case CatalogType::WINDOW_FUNCTION_ENTRY:
    case CatalogType::TABLE_MACRO_ENTRY:
    case CatalogType::TABLE_FUNCTION_ENTRY:
      return Category::kMacro;
    default:
      return std::nullopt;
  }
}

bool gives_table(CatalogType type) {
  return type == CatalogType::TABLE_MACRO_ENTRY || type == CatalogType::TABLE_FUNCTION_ENTRY;
}

/// The statement that would create this again, wherever the store is attached.
std::string plain_sql(const duckdb::CreateInfo& info) {
  const auto plain = info.Copy();
  plain->on_conflict = duckdb::OnCreateConflict::ERROR_ON_CONFLICT;
  plain->StripCatalogQualification();
  return plain->ToString();
}

duckdb::CatalogEntry* find_function_entry(duckdb::ClientContext& context, duckdb::SchemaCatalogEntry& schema,
                                          const duckdb::Identifier& name) {
  Session& session = Session::of(context);
  const UserFunctionPtr function = find_function(context, session.transaction(), name.GetIdentifierName());
  if (!function) return nullptr;
  if (BindingScope* scope = BindingScope::of(context)) scope->note(function);
  return &session.keep(make_function_entry(schema, function));
}

}  // namespace

StoreSchema::StoreSchema(StoreCatalog& owner, duckdb::CreateSchemaInfo& info)
    : SchemaCatalogEntry(owner, info) {}

store::Name StoreSchema::name_of(const duckdb::Identifier& entry) const {
  return {name.GetIdentifierName(), entry.GetIdentifierName()};
}

StoreSchema::Entry StoreSchema::LookupEntry(duckdb::CatalogTransaction transaction,
                                            const duckdb::EntryLookupInfo& lookup) {
  Session* session = transaction.HasContext() ? Session::showing(transaction.GetContext()) : nullptr;
  if (session == nullptr) return nullptr;
  if (lookup.GetCatalogType() == CatalogType::INDEX_ENTRY) {
    const auto index = find_index(session->transaction(), name_of(lookup.GetEntryIdentifier()));
    return index ? &session->keep(make_index_entry(transaction.GetContext(), *this, *index)) : nullptr;
  }
  const auto kind = kind_for(lookup.GetCatalogType());
  const store::ObjectPtr object =
      kind ? session->transaction().find(name_of(lookup.GetEntryIdentifier()), *kind) : nullptr;
  duckdb::ClientContext& context = transaction.GetContext();
  if (!object) {
    const bool is_call =
        lookup.GetCatalogType() == CatalogType::SCALAR_FUNCTION_ENTRY && name == store::kDefaultSchema;
    return is_call ? find_function_entry(context, *this, lookup.GetEntryIdentifier()) : nullptr;
  }
  BindingScope* scope = BindingScope::of(context);
  const auto column_limit = scope != nullptr ? scope->column_limit(*object) : std::nullopt;
  const auto entry =
      session->entry_for(context, *object, store::has_rows(object->category()) ? column_limit : std::nullopt);
  if (gives_table(entry->type) != gives_table(lookup.GetCatalogType())) return nullptr;
  if (scope != nullptr) scope->note(object->id);
  if (const Confinement* confinement = session->confinement;
      confinement != nullptr && (object->kind().is<store::SqlView>() || object->kind().is<store::Macro>()))
    confinement->check_text(*context.db, object->definition->sql);
  return entry.get();
}

void StoreSchema::Scan(duckdb::ClientContext& context, CatalogType entry_type, const Visitor& visit) {
  const auto kind = kind_for(entry_type);
  if (Session::showing(context) == nullptr) return;
  if (entry_type == CatalogType::INDEX_ENTRY) {
    for (const IndexPlace& index : indexes_in(transaction_of(context), name.GetIdentifierName()))
      visit(Session::of(context).keep(make_index_entry(context, *this, index)));
  }
  if (!kind) return;
  for (const auto& [id, object] : transaction_of(context).objects()) {
    if (name != object->definition->name.schema || !store::share_names(object->category(), *kind)) continue;
    const auto entry = Session::of(context).entry_for(context, *object);
    if (kind == Category::kSequence) show_progress(context, *object, *entry);
    if (gives_table(entry->type) == gives_table(entry_type)) visit(*entry);
  }
}

StoreSchema::Entry StoreSchema::CreateTable(duckdb::CatalogTransaction transaction,
                                            duckdb::BoundCreateTableInfo& info) {
  return called_by_duckdb([&]() -> Entry {
    store::Transaction& writing = transaction_of(transaction.GetContext());
    const store::Definition definition =
        table_definition(transaction.GetContext(), name_of(info.Base().GetTableName()), info.Base());
    const duckdb::OnCreateConflict on_conflict = info.Base().on_conflict;
    if (on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT && writing.find(definition.name))
      return nullptr;
    const NewTable table =
        begin_table(writing, definition, on_conflict == duckdb::OnCreateConflict::REPLACE_ON_CONFLICT);
    finish_table(writing, table);
    note_functions_of(transaction.GetContext(), definition);
    return Session::of(transaction.GetContext())
        .entry_for(transaction.GetContext(), *writing.get(table.id))
        .get();
  });
}

StoreSchema::Entry StoreSchema::CreateView(duckdb::CatalogTransaction transaction,
                                           duckdb::CreateViewInfo& info) {
  return define(transaction.GetContext(), info, {.kind = store::SqlView{}, .sql = plain_sql(info)});
}

StoreSchema::Entry StoreSchema::CreateFunction(duckdb::CatalogTransaction transaction,
                                               duckdb::CreateFunctionInfo& info) {
  if (info.type != CatalogType::MACRO_ENTRY && info.type != CatalogType::TABLE_MACRO_ENTRY) {
    throw_into_duckdb(QueryError("of all functions, a store can keep only macros"));
  }
  store::Definition definition{.kind = store::Macro{}, .sql = plain_sql(info)};
  for (const auto& macro : info.Cast<duckdb::CreateMacroInfo>().macros) {
    for (const duckdb::LogicalType& parameter : macro->types) {
      if (parameter.id() != duckdb::LogicalTypeId::UNKNOWN) definition.columns.push_back({.type = parameter});
    }
  }
  return define(transaction.GetContext(), info, std::move(definition));
}

StoreSchema::Entry StoreSchema::CreateType(duckdb::CatalogTransaction transaction,
                                           duckdb::CreateTypeInfo& info) {
  return define(transaction.GetContext(), info,
                {.kind = store::UserType{}, .columns = {{.type = info.type}}, .sql = plain_sql(info)});
}

StoreSchema::Entry StoreSchema::define(duckdb::ClientContext& context, const duckdb::CreateInfo& info,
                                       store::Definition definition) {
  return called_by_duckdb([&]() -> Entry {
    store::Transaction& writing = transaction_of(context);
    definition.name = name_of(info.GetQualifiedName().Name());
    const store::ObjectPtr existing = writing.find(definition.name, definition.kind.category());
    if (existing && info.on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT) return nullptr;
    const bool replaces = existing && existing->definition->kind == definition.kind &&
                          info.on_conflict == duckdb::OnCreateConflict::REPLACE_ON_CONFLICT;
    if (!replaces)
      return Session::of(context)
          .entry_for(context, *writing.get(writing.create(std::move(definition))))
          .get();
    if (definition != *existing->definition) {
      for (const store::ObjectPtr& reader : writing.readers_of(existing->id)) {
        if (reader->category() == Category::kTable && definition.sql != existing->definition->sql)
          throw ConflictError("cannot replace " + existing->name() + ": a generated column of " +
                              reader->name() + " calls it; drop that column first");
      }
      writing.edit_definition(existing->id,
                              [&](store::Definition& edited) { edited = std::move(definition); });
      writing.invalidate_readers(existing->id);
    }
    return Session::of(context).entry_for(context, *writing.get(existing->id)).get();
  });
}

StoreSchema::Entry StoreSchema::CreateSequence(duckdb::CatalogTransaction transaction,
                                               duckdb::CreateSequenceInfo& info) {
  called_by_duckdb([&] {
    store::Transaction& writing = transaction_of(transaction.GetContext());
    const store::ObjectPtr old = writing.find(name_of(info.GetQualifiedName().Name()), Category::kSequence);
    if (old && info.on_conflict == duckdb::OnCreateConflict::REPLACE_ON_CONFLICT)
      drop_object(writing, *old, false);
  });
  return define(transaction.GetContext(), info, {.kind = new_sequence(info), .sql = plain_sql(info)});
}

StoreSchema::Entry StoreSchema::CreateIndex(duckdb::CatalogTransaction /*transaction*/,
                                            duckdb::CreateIndexInfo& /*info*/,
                                            duckdb::TableCatalogEntry& /*table*/) {
  throw duckdb::InternalException("the store's catalog plans its own indexes");
}

void StoreSchema::DropEntry(duckdb::ClientContext& context, duckdb::DropInfo& info) {
  called_by_duckdb([&] {
    store::Transaction& writing = transaction_of(context);
    if (info.type == CatalogType::INDEX_ENTRY)
      return drop_index(writing, find_index(writing, name_of(info.GetQualifiedName().Name())).value());
    const Category kind = kind_for(info.type).value_or(Category::kTable);
    const store::ObjectPtr object = require(writing, name_of(info.GetQualifiedName().Name()), kind);
    if (kind != Category::kSqlView || object->category() != Category::kMaterializedView)
      expect_kind(*object, kind);
    drop_object(writing, *object, info.cascade);
  });
}

void StoreSchema::Alter(duckdb::CatalogTransaction transaction, duckdb::AlterInfo& info) {
  called_by_duckdb([&] {
    if (info.GetCatalogType() == CatalogType::INDEX_ENTRY) {
      store::Transaction& writing = transaction_of(transaction.GetContext());
      return alter_index(writing, find_index(writing, name_of(info.GetQualifiedName().Name())).value(), info);
    }
    const Category kind = kind_for(info.GetCatalogType()).value_or(Category::kTable);
    const store::ObjectPtr object =
        require(transaction_of(transaction.GetContext()), name_of(info.GetQualifiedName().Name()), kind);
    alter_object(transaction.GetContext(), transaction_of(transaction.GetContext()), *object, info);
  });
}

}  // namespace deltaic::sql
