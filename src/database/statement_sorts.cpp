#include "database/statement_sorts.hpp"

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/query_node/delete_query_node.hpp>
#include <duckdb/parser/query_node/insert_query_node.hpp>
#include <duckdb/parser/query_node/merge_query_node.hpp>
#include <duckdb/parser/query_node/update_query_node.hpp>
#include <duckdb/parser/statement/list.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>

namespace deltaic::database {
namespace {

using duckdb::StatementType;

/// The table or view that a statement changes, if it names one.
const duckdb::QualifiedName* target_of(const duckdb::SQLStatement& statement) {
  const auto name_of = [](const duckdb::TableRef& table) {
    return table.type == duckdb::TableReferenceType::BASE_TABLE
               ? &table.Cast<duckdb::BaseTableRef>().GetQualifiedName()
               : nullptr;
  };
  switch (statement.type) {
    case StatementType::INSERT_STATEMENT:
      return &statement.Cast<duckdb::InsertStatement>().node->qualified_name;
    case StatementType::UPDATE_STATEMENT:
      return name_of(*statement.Cast<duckdb::UpdateStatement>().node->table);
    case StatementType::DELETE_STATEMENT:
      return name_of(*statement.Cast<duckdb::DeleteStatement>().node->table);
    case StatementType::MERGE_INTO_STATEMENT:
      return name_of(*statement.Cast<duckdb::MergeIntoStatement>().node->target);
    case StatementType::COPY_STATEMENT: {
      const duckdb::CopyInfo& copy = *statement.Cast<duckdb::CopyStatement>().info;
      return copy.is_from ? &copy.GetQualifiedName() : nullptr;
    }
    case StatementType::DROP_STATEMENT:
      return &statement.Cast<duckdb::DropStatement>().info->GetQualifiedName();
    case StatementType::ALTER_STATEMENT:
      return &statement.Cast<duckdb::AlterStatement>().info->GetQualifiedName();
    default:
      return nullptr;
  }
}

bool is_temporary(Connection& connection, const duckdb::QualifiedName& name) {
  if (!connection.has_temporary_objects || name.Path().size() > 1) return false;
  duckdb::ClientContext& context = connection.context();
  // An open transaction that has failed can look nothing up, and will refuse the statement.
  if (context.transaction.HasActiveTransaction() &&
      duckdb::ValidChecker::IsInvalidated(context.ActiveTransaction()))
    return false;
  const duckdb::QualifiedName path(duckdb::Identifier(TEMP_CATALOG), duckdb::Identifier::DefaultSchema(),
                                   name.Name());
  bool is_found = false;
  context.RunFunctionInTransaction([&] {
    const duckdb::EntryLookupInfo table(duckdb::CatalogType::TABLE_ENTRY, path);
    is_found = duckdb::Catalog::GetEntry(context, table, duckdb::OnEntryNotFound::RETURN_NULL) != nullptr;
  });
  return is_found;
}

}  // namespace

Connection::Intent intent_of(Connection& connection, const sql::ForDuckDb& statement) {
  using Intent = Connection::Intent;
  const duckdb::SQLStatement& parsed = statement.parsed();
  if (statement.is_direct()) {
    // An update that shared its version with a later one would leave no history.
    const bool only_inserts = parsed.type == StatementType::INSERT_STATEMENT &&
                              !parsed.Cast<duckdb::InsertStatement>().node->on_conflict_info;
    return only_inserts && connection.serves_clients ? Intent::kInsertsWithOthers : Intent::kWritesFewRows;
  }
  if (parsed.type == StatementType::CREATE_STATEMENT)
    return creates_temporary(parsed) ? Intent::kReads : Intent::kMayWrite;
  const duckdb::QualifiedName* target = target_of(parsed);
  if (target == nullptr || is_temporary(connection, *target)) return Intent::kReads;
  if (parsed.type == StatementType::DROP_STATEMENT &&
      parsed.Cast<duckdb::DropStatement>().info->type == duckdb::CatalogType::INDEX_ENTRY)
    return Intent::kMayWrite;
  const bool has_schema = !target->Schema().empty() && target->Schema() != sql::kCatalogName;
  const store::Name name{has_schema ? target->Schema().GetIdentifierName() : store::kDefaultSchema,
                         target->Name().GetIdentifierName()};
  // Any other is temporary, or in an attached database.
  if (!connection.storage().lease(connection.client()).snapshot->objects.find(name, store::Category::kTable))
    return Intent::kReads;
  return statement.writes_rows() ? Intent::kWritesRows : Intent::kMayWrite;
}

bool can_run_again(const sql::ForDuckDb& statement) {
  const StatementType type = statement.parsed().type;
  return statement.writes_rows() || type == StatementType::SELECT_STATEMENT ||
         type == StatementType::TRANSACTION_STATEMENT;
}

bool can_be_described(const sql::ForDuckDb& statement) {
  const StatementType type = statement.parsed().type;
  return statement.writes_rows() || type == StatementType::SELECT_STATEMENT ||
         type == StatementType::CALL_STATEMENT || type == StatementType::EXPLAIN_STATEMENT ||
         type == StatementType::EXECUTE_STATEMENT;
}

bool creates_temporary(const duckdb::SQLStatement& statement) {
  if (statement.type != StatementType::CREATE_STATEMENT) return false;
  const duckdb::CreateInfo& info = *statement.Cast<duckdb::CreateStatement>().info;
  return info.temporary || info.GetQualifiedName().Schema() == TEMP_CATALOG ||
         info.GetQualifiedName().Catalog() == TEMP_CATALOG;
}

bool reaches_other_connections(const duckdb::SQLStatement& statement) {
  if (statement.type == StatementType::SET_STATEMENT) {
    const duckdb::SetScope scope = statement.Cast<duckdb::SetStatement>().scope;
    return scope == duckdb::SetScope::GLOBAL || scope == duckdb::SetScope::AUTOMATIC;
  }
  return !creates_temporary(statement) && statement.type != StatementType::COPY_STATEMENT &&
         statement.type != StatementType::EXPLAIN_STATEMENT;
}

void keep_setting_to_connection(duckdb::SQLStatement& statement) {
  if (statement.type != StatementType::SET_STATEMENT) return;
  auto& set = statement.Cast<duckdb::SetStatement>();
  const auto option = duckdb::DBConfig::GetOptionByName(set.name);
  if (set.scope == duckdb::SetScope::AUTOMATIC && option &&
      option->scope == duckdb::SettingScopeTarget::GLOBAL_DEFAULT)
    set.scope = duckdb::SetScope::SESSION;
}

void refuse_losing_the_catalog(const duckdb::SQLStatement& statement) {
  const bool detaches = statement.type == duckdb::StatementType::DETACH_STATEMENT &&
                        statement.Cast<duckdb::DetachStatement>().info->name == sql::kCatalogName;
  const bool replaces = statement.type == duckdb::StatementType::ATTACH_STATEMENT &&
                        statement.Cast<duckdb::AttachStatement>().info->on_conflict ==
                            duckdb::OnCreateConflict::REPLACE_ON_CONFLICT;
  if (detaches) throw QueryError("the store cannot be detached; close it instead");
  if (replaces) throw QueryError("ATTACH OR REPLACE is not supported; DETACH the database first");
}

void refuse_another_search_path(duckdb::ClientContext& context, const sql::Statement& statement) {
  const auto* refresh = std::get_if<sql::Refresh>(&statement);
  if (std::holds_alternative<sql::ForDuckDb>(statement) ||
      std::holds_alternative<sql::Procedure>(statement) || (refresh != nullptr && !refresh->view)) {
    return;
  }
  for (const auto& entry : duckdb::ClientData::Get(context).catalog_search_path->GetSetPaths()) {
    if (entry.GetSchema() != store::kDefaultSchema ||
        !(entry.GetCatalog().empty() || entry.GetCatalog() == sql::kCatalogName)) {
      throw QueryError(
          "this statement needs the default search path; run RESET search_path, and name schemas");
    }
  }
}

}  // namespace deltaic::database
