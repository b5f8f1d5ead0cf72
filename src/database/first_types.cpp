#include "database/first_types.hpp"

#include <filesystem>

#include <duckdb/common/type_visitor.hpp>
#include <duckdb/parser/expression/star_expression.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/merge_query_node.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/query_node/update_query_node.hpp>
#include <duckdb/parser/statement/copy_statement.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/insert_statement.hpp>
#include <duckdb/parser/statement/merge_into_statement.hpp>
#include <duckdb/parser/statement/update_statement.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>
#include <duckdb/parser/tableref/joinref.hpp>

#include "deltaic/text.hpp"
#include "sql/binding.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::database {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

store::Name name_in_store(const duckdb::QualifiedName& name) {
  const std::string schema = name.Schema().GetIdentifierName();
  return {schema.empty() ? store::kDefaultSchema : schema, name.Name().GetIdentifierName()};
}

bool mentions_any(const std::string& text, std::initializer_list<const char*> words) {
  const std::string lower = duckdb::StringUtil::Lower(text);
  return std::ranges::any_of(words, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

/// Keeps the type of NULL. No columns if the query does not bind, which running the statement reports.
std::vector<InputColumn> bind_values(duckdb::ClientContext& context, duckdb::QueryNode& values,
                                     const sql::Parameters& parameters) {
  std::vector<InputColumn> columns;
  context.RunFunctionInTransaction([&] {
    try {
      sql::Parameters given = parameters;
      duckdb::BoundParameterMap bound_parameters(given);
      const auto binder = duckdb::Binder::CreateBinder(context);
      binder->SetParameters(bound_parameters);
      binder->SetCanContainNulls(true);
      const duckdb::BoundStatement bound = binder->Bind(values);
      columns = input_columns(duckdb::IdentifiersToStrings(bound.names), bound.types);
    } catch (const duckdb::Exception&) {
      columns.clear();
    }
  });
  return columns;
}

/// For two types of numbers, or for a date and a time: one that holds both, with room for more digits.
std::optional<LogicalType> roomy_type(const LogicalType& stored, const LogicalType& given) {
  constexpr std::uint8_t kMostFractionDigits = 18;
  if (stored.id() == LogicalTypeId::DATE && store::are_alike(stored, given)) return given;
  if (!stored.IsNumeric() || !given.IsNumeric()) return std::nullopt;
  if (stored.IsFloating() || given.IsFloating()) return LogicalType::DOUBLE;
  if (stored.IsIntegral() && given.IsIntegral())
    return LogicalType::DefaultForceMaxLogicalType(stored, given);
  const auto scale_of = [](const LogicalType& type) {
    return type.IsIntegral() ? std::uint8_t{0} : duckdb::DecimalType::GetScale(type);
  };
  const std::uint8_t scale = std::max(scale_of(stored), scale_of(given));
  if (scale > kMostFractionDigits && scale > scale_of(stored)) return LogicalType::DOUBLE;
  return LogicalType::DECIMAL(duckdb::Decimal::MAX_WIDTH_DECIMAL, scale);
}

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

  /// That of `ON CONFLICT DO UPDATE`.
  void add(const std::pair<const duckdb::InsertQueryNode*, const duckdb::UpdateSetInfo*>& update) {
    const auto& [insert, set] = update;
    duckdb::BaseTableRef table;
    table.SetQualifiedName(insert->qualified_name);
    const auto excluded = table.Copy();
    excluded->alias = duckdb::Identifier("excluded");
    if (insert->table_ref) table.alias = insert->table_ref->alias;
    // A bare name is the table's, and would be ambiguous beside `excluded`.
    add_each(*insert, set->expressions, set->columns, table, nullptr);
    add_each(*insert, set->expressions, set->columns, table, excluded.get());
  }

  /// Has DuckDB guess the types of the file, unless that is a pipe, which can be read only once.
  void add(const duckdb::CopyInfo& copy) {
    std::error_code error;
    const std::string path =
        copy.file_path_expression ? copy.file_path_expression->ToString() : sql_literal(copy.file_path);
    if (std::filesystem::is_other(path.substr(1, path.size() - 2), error)) return;
    std::string format =
        copy.is_format_auto_detected ? std::filesystem::path(path).filename().string() : "." + copy.format;
    std::string options;
    for (const auto& [option, value] : copy.parsed_options) {
      if (option == "format" && value) {
        format = "." + value->ToString();
        std::erase(format, '\'');
      } else {
        options +=
            ", " + sql_identifier(option.GetIdentifierName()) + " = " + (value ? value->ToString() : "true");
      }
    }
    const bool is_json = mentions_any(format, {".json", ".ndjson"});
    const std::string reader = is_json ? "json" : mentions_any(format, {".parquet"}) ? "parquet" : "csv";
    if (reader != "parquet" && !mentions_any(options, {"sample_size"})) options += ", sample_size = -1";
    duckdb::Parser parser(context_);
    parser.ParseQuery("FROM read_" + reader + "(" + path + options + ")");
    add(*parser.statements.front()->Cast<duckdb::SelectStatement>().node, copy.select_list, is_json);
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
    for (std::size_t i = 0; i < values.size() && i < written_.size(); ++i) {
      const duckdb::Identifier name =
          i < names.size() ? names[i] : duckdb::Identifier(table_.columns[written_[i]].name);
      add(*select(statement, values[i]->Copy(), from, also), {name}, false);
    }
  }

  void add(duckdb::QueryNode& values, const Names& names, bool by_name) {
    for (InputColumn& column : bind_values(context_, values, parameters_)) {
      const std::size_t i = column.position;
      if (!by_name && i >= written_.size()) break;
      if (!by_name)
        column.name = i < names.size() ? names[i].GetIdentifierName() : table_.columns[written_[i]].name;
      columns.push_back(std::move(column));
    }
  }

  duckdb::ClientContext& context_;
  const store::Definition& table_;
  std::vector<std::size_t> written_ = table_.written_columns();
  sql::Parameters parameters_;
};

void take_types_of(duckdb::ClientContext& context, store::Transaction& transaction,
                   const duckdb::QualifiedName& name, const auto& node, const sql::Parameters& parameters) {
  const store::ObjectPtr table = transaction.find(name_in_store(name));
  if (!table || table->definition->is_source() ||
      std::ranges::none_of(table->definition->columns, &store::Column::is_untyped))
    return;
  WrittenTypes written(context, *table, parameters);
  written.add(node);
  take_first_types(transaction, table->id, written.columns, true);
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
                      const std::vector<InputColumn>& input, bool widens) {
  const store::ObjectPtr before = transaction.get(table);
  std::vector<store::Column> columns = before->definition->columns;
  for (const InputColumn& given : input) {
    const auto number = before->definition->find_column(given.name);
    if (!number || !columns[*number].is_untyped) continue;
    store::Column& column = columns[*number];
    const LogicalType type = new_column({given.name, completed_type(given.type, column.type)}).type;
    if (type == column.type) continue;
    if (const auto roomy = widens ? roomy_type(column.type, type) : std::nullopt) {
      if (!store::values_fit(transaction, *before, *number, *roomy)) {
        throw InputError(before->name() + ": no type holds both the " + column.type.ToString() +
                         " values of " + column.name + " and the new " + type.ToString() +
                         "; cast the rows first");
      }
      column.type = *roomy;
    } else if (store::has_no_values_yet(transaction, *before, *number, type)) {
      column.type = type;
    } else if (!column.type.IsNested() && !column.type.IsNumeric()) {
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
    if (const auto& conflict = insert.on_conflict_info; conflict && conflict->set_info) {
      take_types_of(context, transaction, insert.qualified_name, std::pair(&insert, conflict->set_info.get()),
                    parameters);
    }
  } else if (statement.type == duckdb::StatementType::COPY_STATEMENT) {
    const duckdb::CopyInfo& copy = *statement.Cast<duckdb::CopyStatement>().info;
    if (copy.is_from) take_types_of(context, transaction, copy.GetQualifiedName(), copy, parameters);
  } else if (statement.type == duckdb::StatementType::UPDATE_STATEMENT) {
    const duckdb::UpdateQueryNode& update = *statement.Cast<duckdb::UpdateStatement>().node;
    take(*update.table, update);
  } else if (statement.type == duckdb::StatementType::MERGE_INTO_STATEMENT) {
    const duckdb::MergeQueryNode& merge = *statement.Cast<duckdb::MergeIntoStatement>().node;
    take(*merge.target, merge);
  }
}

TableFromQuery::TableFromQuery(duckdb::ClientContext& context, const store::Transaction& transaction,
                               const duckdb::SQLStatement& statement, const sql::Parameters& parameters) {
  if (statement.type != duckdb::StatementType::CREATE_STATEMENT) return;
  const auto* info =
      dynamic_cast<const duckdb::CreateTableInfo*>(statement.Cast<duckdb::CreateStatement>().info.get());
  if (info == nullptr || !info->query) return;
  name_ = name_in_store(info->GetQualifiedName());
  earlier_ = transaction.find(*name_);
  const std::string text = info->query->ToString();
  // Such a query is not bound twice, since it may read a pipe.
  if (mentions_any(text, {"read_csv", "read_json", "read_ndjson", ".csv", ".tsv", ".json", ".ndjson"})) {
    if (!mentions_any(text, {"varchar", "'text'", "as text"}))
      guessed_ = {LogicalType::VARCHAR, LogicalType::JSON()};
    return;
  }
  const sql::BindingScope scope(context);
  bound_ = bind_values(context, *info->query->node->Copy(), parameters);
  for (const store::ObjectId id : scope.objects()) {
    const store::ObjectPtr input = transaction.get(id);
    for (const store::Column& column : input->definition->columns) {
      if (column.is_untyped) guessed_.push_back(column.type);
      if (!column.is_untyped && input->category() == store::Category::kTable)
        typed_names_.insert(column.name);
    }
  }
}

void TableFromQuery::leave_types_open(store::Transaction& transaction) const {
  const store::ObjectPtr table = name_ ? transaction.find(*name_) : nullptr;
  if (!table || (earlier_ && earlier_->id == table->id)) return;
  std::vector<store::Column> columns = table->definition->columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    store::Column& column = columns[i];
    if (lacks_type(column.type) || (i < bound_.size() && lacks_type(bound_[i].type))) {
      column.type = new_column({column.name, column.type}).type;
      column.is_untyped = true;
    } else if (std::ranges::count(guessed_, column.type) > 0 && !typed_names_.contains(column.name)) {
      column.is_untyped = store::has_no_values_yet(transaction, *table, i, column.type);
    }
  }
  transaction.set_columns(table->id, std::move(columns), true);
}

}  // namespace deltaic::database
