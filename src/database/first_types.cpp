#include "database/first_types.hpp"

#include <duckdb/common/type_visitor.hpp>
#include <duckdb/parser/expression/star_expression.hpp>
#include <duckdb/parser/query_node/merge_query_node.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/query_node/update_query_node.hpp>
#include <duckdb/parser/statement/insert_statement.hpp>
#include <duckdb/parser/statement/merge_into_statement.hpp>
#include <duckdb/parser/statement/update_statement.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>
#include <duckdb/parser/tableref/joinref.hpp>

#include "store/rows/exact_cast.hpp"

namespace deltaic::database {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

/// Finds the types that a statement writes to the columns of its table, by binding those values as a query.
class WrittenTypes {
 public:
  WrittenTypes(duckdb::ClientContext& context, const store::Object& table, const sql::Parameters& parameters)
      : context_(context), table_(*table.definition), parameters_(parameters) {}

  void add(const duckdb::InsertQueryNode& insert) {
    if (!insert.select_statement) return;
    auto values = insert.select_statement->node->Copy();
    if (values->cte_map.map.empty()) values->cte_map = insert.cte_map.Copy();
    add(*values, insert.columns, insert.column_order == duckdb::InsertColumnOrder::INSERT_BY_NAME);
  }

  void add(const duckdb::UpdateQueryNode& update) {
    add_each(update, update.set_info->expressions, update.set_info->columns, *update.table,
             update.from_table.get());
  }

  void add(const duckdb::MergeQueryNode& merge) {
    for (const auto& [condition, actions] : merge.actions) {
      for (const auto& action : actions) {
        if (const auto& set = action->update_info; set && !set->expressions.empty()) {
          add_each(merge, set->expressions, set->columns, *merge.target, merge.source.get());
        } else if (!action->expressions.empty()) {
          add_each(merge, action->expressions, action->insert_columns, *merge.source, nullptr);
        } else if (action->action_type == duckdb::MergeActionType::MERGE_INSERT ||
                   action->action_type == duckdb::MergeActionType::MERGE_UPDATE) {
          add(*select(merge, duckdb::make_uniq<duckdb::StarExpression>(), *merge.source, nullptr), {},
              action->column_order == duckdb::InsertColumnOrder::INSERT_BY_NAME);
        }
      }
    }
  }

  std::vector<InputColumn> columns;

 private:
  using Names = duckdb::vector<duckdb::Identifier>;

  static duckdb::unique_ptr<duckdb::SelectNode> select(const duckdb::QueryNode& statement,
                                                       duckdb::unique_ptr<duckdb::ParsedExpression> value,
                                                       duckdb::TableRef& from, duckdb::TableRef* also) {
    auto node = duckdb::make_uniq<duckdb::SelectNode>();
    node->cte_map = statement.cte_map.Copy();
    node->select_list.push_back(std::move(value));
    node->from_table = from.Copy();
    if (also == nullptr) return node;
    auto both = duckdb::make_uniq<duckdb::JoinRef>(duckdb::JoinRefType::CROSS);
    both->left = std::move(node->from_table);
    both->right = also->Copy();
    node->from_table = std::move(both);
    return node;
  }

  void add_each(const duckdb::QueryNode& statement,
                const duckdb::vector<duckdb::unique_ptr<duckdb::ParsedExpression>>& values,
                const Names& names, duckdb::TableRef& from, duckdb::TableRef* also) {
    for (std::size_t i = 0; i < values.size() && i < table_.columns.size(); ++i) {
      const duckdb::Identifier name =
          i < names.size() ? names[i] : duckdb::Identifier(table_.columns[i].name);
      add(*select(statement, values[i]->Copy(), from, also), {name}, false);
    }
  }

  void add(duckdb::QueryNode& values, const Names& names, bool by_name) {
    context_.RunFunctionInTransaction([&] {
      try {
        duckdb::BoundParameterMap bound_parameters(parameters_);
        const auto binder = duckdb::Binder::CreateBinder(context_);
        binder->SetParameters(bound_parameters);
        binder->SetCanContainNulls(true);
        const duckdb::BoundStatement bound = binder->Bind(values);
        for (std::size_t i = 0; i < bound.types.size() && i < table_.columns.size(); ++i) {
          const duckdb::Identifier name = by_name            ? bound.names[i]
                                          : i < names.size() ? names[i]
                                                             : duckdb::Identifier(table_.columns[i].name);
          columns.push_back({name.GetIdentifierName(), bound.types[i]});
        }
      } catch (const duckdb::Exception&) {  // NOLINT(bugprone-empty-catch): running the statement reports it.
      }
    });
  }

  duckdb::ClientContext& context_;
  const store::Definition& table_;
  sql::Parameters parameters_;
};

void take_types_of(duckdb::ClientContext& context, store::Transaction& transaction,
                   const duckdb::QualifiedName& name, const auto& node, const sql::Parameters& parameters) {
  const std::string schema = name.Schema().GetIdentifierName();
  const store::ObjectPtr table =
      transaction.find({schema.empty() ? store::kDefaultSchema : schema, name.Name().GetIdentifierName()});
  if (!table || table->definition->is_source() ||
      std::ranges::none_of(table->definition->columns, &store::Column::is_untyped))
    return;
  WrittenTypes written(context, *table, parameters);
  written.add(node);
  take_first_types(transaction, table->id, written.columns);
}

}  // namespace

bool lacks_type(const LogicalType& type) {
  return duckdb::TypeVisitor::Contains(type, LogicalTypeId::SQLNULL);
}

LogicalType completed_type(const LogicalType& given, const LogicalType& known) {
  if (given.id() == LogicalTypeId::SQLNULL) return known;
  if (given.id() != known.id() || !lacks_type(given)) return given;
  if (given.id() == LogicalTypeId::LIST)
    return LogicalType::LIST(
        completed_type(duckdb::ListType::GetChildType(given), duckdb::ListType::GetChildType(known)));
  if (given.id() == LogicalTypeId::MAP)
    return LogicalType::MAP(
        completed_type(duckdb::ListType::GetChildType(given), duckdb::ListType::GetChildType(known)));
  if (given.id() != LogicalTypeId::STRUCT) return given;
  auto fields = duckdb::StructType::GetChildTypes(given);
  for (auto& [name, type] : fields) {
    for (const auto& field : duckdb::StructType::GetChildTypes(known)) {
      if (field.first == name) type = completed_type(type, field.second);
    }
  }
  return LogicalType::STRUCT(std::move(fields));
}

void take_first_types(store::Transaction& transaction, store::ObjectId table,
                      const std::vector<InputColumn>& input) {
  const store::ObjectPtr before = transaction.get(table);
  std::vector<store::Column> columns = before->definition->columns;
  for (const InputColumn& given : input) {
    const auto number = before->definition->find_column(given.name);
    if (!number || !columns[*number].is_untyped) continue;
    store::Column& column = columns[*number];
    const LogicalType type = new_column({given.name, completed_type(given.type, column.type)}).type;
    if (type == column.type) continue;
    if (store::has_no_values_yet(transaction, *before, *number, type)) {
      column.type = type;
    } else if (!column.type.IsNested()) {
      column.is_untyped = false;
    }
  }
  transaction.set_columns(table, std::move(columns), true);
}

void take_first_types(duckdb::ClientContext& context, store::Transaction& transaction,
                      const duckdb::SQLStatement& statement, const sql::Parameters& parameters) {
  const auto take = [&](const duckdb::TableRef& target, const auto& node) {
    if (target.type == duckdb::TableReferenceType::BASE_TABLE)
      take_types_of(context, transaction, target.Cast<duckdb::BaseTableRef>().GetQualifiedName(), node,
                    parameters);
  };
  if (statement.type == duckdb::StatementType::INSERT_STATEMENT) {
    const duckdb::InsertQueryNode& insert = *statement.Cast<duckdb::InsertStatement>().node;
    take_types_of(context, transaction, insert.qualified_name, insert, parameters);
  } else if (statement.type == duckdb::StatementType::UPDATE_STATEMENT) {
    const duckdb::UpdateQueryNode& update = *statement.Cast<duckdb::UpdateStatement>().node;
    take(*update.table, update);
  } else if (statement.type == duckdb::StatementType::MERGE_INTO_STATEMENT) {
    const duckdb::MergeQueryNode& merge = *statement.Cast<duckdb::MergeIntoStatement>().node;
    take(*merge.target, merge);
  }
}

}  // namespace deltaic::database
