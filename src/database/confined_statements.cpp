#include "database/confined_statements.hpp"

#include <duckdb/parser/statement/list.hpp>
#include <duckdb/parser/statement/multi_statement.hpp>

#include "sql/confinement.hpp"
#include "sql/tokens.hpp"

namespace deltaic::database {
namespace {

using sql::Confinement;

void check_object(duckdb::CatalogType type) {
  using enum duckdb::CatalogType;
  constexpr std::array kOfTheStore{TABLE_ENTRY,  VIEW_ENTRY,     MACRO_ENTRY, TABLE_MACRO_ENTRY, TYPE_ENTRY,
                                   SCHEMA_ENTRY, SEQUENCE_ENTRY, INDEX_ENTRY, PREPARED_STATEMENT};
  if (std::ranges::count(kOfTheStore, type) == 0)
    Confinement::refuse("make or drop a " + duckdb::StringUtil::Lower(CatalogTypeToString(type)));
}

void check_setting(duckdb::SetStatement& set) {
  if (set.scope == duckdb::SetScope::VARIABLE) return;
  const std::string& name = set.name.GetIdentifierName();
  if (set.scope == duckdb::SetScope::GLOBAL || !own_settings().contains(duckdb::StringUtil::Lower(name)))
    Confinement::refuse("set " + name + (set.scope == duckdb::SetScope::GLOBAL ? " for others" : ""));
  set.scope = duckdb::SetScope::SESSION;
}

void check_theirs(duckdb::SQLStatement& statement) {
  using enum duckdb::StatementType;
  switch (statement.type) {
    case SELECT_STATEMENT:
    case INSERT_STATEMENT:
    case UPDATE_STATEMENT:
    case DELETE_STATEMENT:
    case MERGE_INTO_STATEMENT:
    case COPY_STATEMENT:
    case CALL_STATEMENT:
    case ALTER_STATEMENT:
    case EXECUTE_STATEMENT:
    case TRANSACTION_STATEMENT:
      return;
    case CREATE_STATEMENT:
      return check_object(statement.Cast<duckdb::CreateStatement>().info->type);
    case DROP_STATEMENT:
      return check_object(statement.Cast<duckdb::DropStatement>().info->type);
    case SET_STATEMENT:
      return check_setting(statement.Cast<duckdb::SetStatement>());
    case EXPLAIN_STATEMENT:
      if (statement.Cast<duckdb::ExplainStatement>().stmt->type == CREATE_STATEMENT)
        Confinement::refuse("explain a CREATE");
      return check_theirs(*statement.Cast<duckdb::ExplainStatement>().stmt);
    case PREPARE_STATEMENT:
      if (statement.Cast<duckdb::PrepareStatement>().statement->type == CREATE_STATEMENT)
        Confinement::refuse("prepare a CREATE");
      return check_theirs(*statement.Cast<duckdb::PrepareStatement>().statement);
    case MULTI_STATEMENT:
      for (const auto& part : statement.Cast<duckdb::MultiStatement>().statements) check_theirs(*part);
      return;
    default:
      Confinement::refuse("run " + StatementTypeToString(statement.type));
  }
}

}  // namespace

const std::set<std::string>& own_settings() {
  static const std::set<std::string> kNames{"timezone",
                                            "calendar",
                                            "search_path",
                                            "schema",
                                            "default_collation",
                                            "default_null_order",
                                            "default_order",
                                            "integer_division",
                                            "ieee_floating_point_ops",
                                            "error_on_division_by_zero",
                                            "scalar_subquery_error_on_multiple_rows",
                                            "order_by_non_integer_literal",
                                            "regex_match_operator_semantics",
                                            "explain_output"};
  return kNames;
}

void refuse_outside_text(sql::Session& session, const std::string& script) try {
  const std::string plain = sql::with_plain_spaces(script);
  for (const auto& tokens : sql::tokenize_script(plain)) {
    for (const char* verb : {"pragma", "import"}) {
      if (sql::TokenReader(tokens).sees({verb}))
        Confinement::refuse("run " + duckdb::StringUtil::Upper(verb));
    }
  }
  session.confinement.load()->check_text(*session.context().db, script);
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

void refuse_outside_statement(sql::Statement& statement) try {
  if (const auto* theirs = std::get_if<sql::ForDuckDb>(&statement)) check_theirs(theirs->parsed());
  if (std::holds_alternative<sql::CreateConnector>(statement)) Confinement::refuse("make a source or a sink");
  if (std::holds_alternative<sql::ForgetFiles>(statement)) Confinement::refuse("change a source");
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

void refuse_changed_connectors(const store::Transaction& transaction, const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  if (after->objects.stamp() == before.objects.stamp()) return;
  after->objects.for_each_change(
      before.objects, [](const store::ObjectPtr& old, const store::ObjectPtr& now) {
        if (old && old->kind().connector() && (!now || *now->definition != *old->definition))
          Confinement::refuse(std::string("change or drop the ") + old->kind().name() + " " + old->name());
      });
}

}  // namespace deltaic::database
