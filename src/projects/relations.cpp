#include "projects/relations.hpp"

#include <duckdb/function/scalar_macro_function.hpp>
#include <duckdb/function/table_macro_function.hpp>
#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_data/create_index_info.hpp>
#include <duckdb/parser/parsed_data/create_macro_info.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/parser/parsed_data/create_type_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/query_node/delete_query_node.hpp>
#include <duckdb/parser/query_node/insert_query_node.hpp>
#include <duckdb/parser/query_node/merge_query_node.hpp>
#include <duckdb/parser/query_node/recursive_cte_node.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/query_node/set_operation_node.hpp>
#include <duckdb/parser/query_node/update_query_node.hpp>
#include <duckdb/parser/statement/list.hpp>
#include <duckdb/parser/statement/multi_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>
#include "sql/session.hpp"

namespace deltaic::projects {
namespace {

using duckdb::ParsedExpressionIterator;

/// DuckDB's iterator knows no scopes. So this takes each part that may have its own out of the tree, before
/// it lets the iterator see the rest.
class RelationFinder {
 public:
  explicit RelationFinder(duckdb::Connection& parser) : parser_(parser) {}

  void operator()(const sql::ForDuckDb& statement) { visit(*statement.parsed().Copy()); }
  void operator()(const sql::CreateMaterializedView& view) { visit_query(view.query); }
  void operator()(const sql::Sync& sync) { visit_query(sync.query); }
  void operator()(const sql::CreateConnector& connector) {
    if (connector.input) found.push_back(*connector.input);
  }
  void operator()(const sql::Refresh& refresh) {
    if (refresh.view) found.push_back(*refresh.view);
  }
  void operator()(const sql::ExplainIncremental& explain) {
    const auto* query = std::get_if<std::string>(&explain.subject);
    query != nullptr ? visit_query(*query) : found.push_back(std::get<store::Name>(explain.subject));
  }
  void operator()(const auto& /*other*/) {}

  std::vector<store::Name> found;

 private:
  void visit_query(const std::string& query) { visit(*parser_.ExtractStatements(query).front()); }

  void visit(duckdb::SQLStatement& statement) {
    using enum duckdb::StatementType;
    switch (statement.type) {
      case SELECT_STATEMENT:
        return visit(*statement.Cast<duckdb::SelectStatement>().node);
      case INSERT_STATEMENT:
        return visit(*statement.Cast<duckdb::InsertStatement>().node);
      case UPDATE_STATEMENT:
        return visit(*statement.Cast<duckdb::UpdateStatement>().node);
      case DELETE_STATEMENT:
        return visit(*statement.Cast<duckdb::DeleteStatement>().node);
      case MERGE_INTO_STATEMENT:
        return visit(*statement.Cast<duckdb::MergeIntoStatement>().node);
      case COPY_STATEMENT:
        return visit(*statement.Cast<duckdb::CopyStatement>().info);
      case CREATE_STATEMENT:
        return visit(*statement.Cast<duckdb::CreateStatement>().info);
      case EXPLAIN_STATEMENT:
        return visit(*statement.Cast<duckdb::ExplainStatement>().stmt);
      case PREPARE_STATEMENT:
        return visit(*statement.Cast<duckdb::PrepareStatement>().statement);
      case CALL_STATEMENT:
        return visit(*statement.Cast<duckdb::CallStatement>().function);
      case MULTI_STATEMENT:
        for (const auto& part : statement.Cast<duckdb::MultiStatement>().statements) visit(*part);
        return;
      case SET_STATEMENT:
        if (statement.Cast<duckdb::SetStatement>().set_type == duckdb::SetType::SET)
          visit(*statement.Cast<duckdb::SetVariableStatement>().value);
        return;
      default:
        return;
    }
  }

  void visit(duckdb::CopyInfo& copy) {
    if (copy.select_statement) return visit(*copy.select_statement);
    if (!copy.is_from) add(copy.GetQualifiedName());
  }

  void visit(duckdb::CreateInfo& info) {
    using enum duckdb::CatalogType;
    if (info.type == VIEW_ENTRY) {
      visit(*info.Cast<duckdb::CreateViewInfo>().query);
    } else if (info.type == TABLE_ENTRY && info.Cast<duckdb::CreateTableInfo>().query) {
      visit(*info.Cast<duckdb::CreateTableInfo>().query);
    } else if (info.type == TYPE_ENTRY && info.Cast<duckdb::CreateTypeInfo>().query) {
      visit(*info.Cast<duckdb::CreateTypeInfo>().query);
    } else if (info.type == INDEX_ENTRY) {
      add(info.GetQualifiedName().WithName(info.Cast<duckdb::CreateIndexInfo>().table));
    } else if (info.type == MACRO_ENTRY || info.type == TABLE_MACRO_ENTRY) {
      for (const auto& macro : info.Cast<duckdb::CreateMacroInfo>().macros) {
        macro->type == duckdb::MacroType::TABLE_MACRO
            ? visit(*macro->Cast<duckdb::TableMacroFunction>().query_node)
            : visit(*macro->Cast<duckdb::ScalarMacroFunction>().expression);
      }
    }
  }

  void visit(duckdb::QueryNode& node) {
    const std::size_t outer = in_scope_.size();
    for (const auto& [name, common] : node.cte_map.map) {
      visit(*common->query_node);
      in_scope_.push_back(name);
    }
    node.cte_map.map.clear();
    visit_body(node);
    in_scope_.resize(outer);
  }

  void visit_body(duckdb::QueryNode& node) {
    using enum duckdb::QueryNodeType;
    if (node.type == SET_OPERATION_NODE) {
      for (const auto& child : node.Cast<duckdb::SetOperationNode>().children) visit(*child);
    } else if (node.type == RECURSIVE_CTE_NODE) {
      auto& recursive = node.Cast<duckdb::RecursiveCTENode>();
      visit(*recursive.left);
      in_scope_.push_back(recursive.ctename);
      visit(*recursive.right);
    } else if (node.type == COPY_QUERY_NODE) {
      return;
    } else {
      if (node.type == SELECT_NODE) take(node.Cast<duckdb::SelectNode>().from_table);
      if (node.type == INSERT_QUERY_NODE) {
        if (const auto rows = std::move(node.Cast<duckdb::InsertQueryNode>().select_statement)) visit(*rows);
      }
      ParsedExpressionIterator::EnumerateQueryNodeChildren(
          node, [&](auto& expression) { visit(*expression); }, [&](duckdb::TableRef& table) { note(table); });
    }
  }

  void take(duckdb::unique_ptr<duckdb::TableRef>& place) {
    using enum duckdb::TableReferenceType;
    const auto table = std::exchange(place, duckdb::make_uniq<duckdb::EmptyTableRef>());
    if (!table) return;
    if (table->type == SUBQUERY) return visit(*table->Cast<duckdb::SubqueryRef>().subquery);
    if (table->type == SHOW_REF) {
      auto& shown = table->Cast<duckdb::ShowRef>();
      return shown.query ? visit(*shown.query) : add(shown.qualified_name);
    }
    if (table->type == PIVOT) take(table->Cast<duckdb::PivotRef>().source);
    if (table->type == JOIN) {
      take(table->Cast<duckdb::JoinRef>().left);
      take(table->Cast<duckdb::JoinRef>().right);
    }
    ParsedExpressionIterator::EnumerateTableRefChildren(
        *table, [&](auto& expression) { visit(*expression); }, [&](duckdb::TableRef& part) { note(part); });
  }

  void visit(duckdb::ParsedExpression& expression) {
    if (expression.GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY)
      visit(*expression.Cast<duckdb::SubqueryExpression>().SubqueryMutable());
    ParsedExpressionIterator::EnumerateChildren(expression,
                                                [&](duckdb::ParsedExpression& child) { visit(child); });
  }

  void note(const duckdb::TableRef& table) {
    if (table.type == duckdb::TableReferenceType::BASE_TABLE)
      add(table.Cast<duckdb::BaseTableRef>().GetQualifiedName());
  }

  void add(const duckdb::QualifiedName& name) {
    if (!name.Catalog().empty() && name.Catalog() != sql::kCatalogName) return;
    if (name.Schema().empty() && std::ranges::count(in_scope_, name.Name()) > 0) return;
    found.push_back(
        {name.Schema() == sql::kCatalogName ? store::kDefaultSchema : name.Schema().GetIdentifierName(),
         name.Name().GetIdentifierName()});
  }

  duckdb::Connection& parser_;
  std::vector<duckdb::Identifier> in_scope_;
};

}  // namespace

std::vector<store::Name> relations_read(duckdb::Connection& parser, const sql::Statement& statement) {
  RelationFinder finder(parser);
  std::visit(finder, statement);
  return std::move(finder.found);
}

store::Name with_schema(store::Name relation, const std::string& first_schema,
                        const std::function<bool(const store::Name&)>& exists) {
  if (!relation.schema.empty()) return relation;
  relation.schema = first_schema;
  if (!exists(relation)) relation.schema = store::kDefaultSchema;
  return relation;
}

}  // namespace deltaic::projects
