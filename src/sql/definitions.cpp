#include "sql/definitions.hpp"

#include <duckdb/parser/constraints/list.hpp>

#include <duckdb/parser/expression/cast_expression.hpp>
#include "sql/options.hpp"
#include "sql/session.hpp"
#include "sql/side_tables.hpp"
#include "sql/table_expressions.hpp"

namespace deltaic::sql {
namespace {

using store::Category;

void add_constraint(store::Definition& table, const duckdb::Constraint& constraint,
                    const duckdb::ColumnList& columns) {
  if (constraint.type == duckdb::ConstraintType::NOT_NULL) {
    table.columns[constraint.Cast<duckdb::NotNullConstraint>().index.index].not_null = true;
  } else if (constraint.type == duckdb::ConstraintType::CHECK) {
    table.checks.push_back(constraint.Cast<duckdb::CheckConstraint>().expression->ToString());
  } else if (constraint.type != duckdb::ConstraintType::UNIQUE) {
    throw QueryError(table.name.to_string() + ": FOREIGN KEY is not supported");
  } else if (const auto& key = constraint.Cast<duckdb::UniqueConstraint>(); key.IsPrimaryKey()) {
    for (const duckdb::LogicalIndex column : key.GetLogicalIndexes(columns)) {
      table.primary_key.push_back(column.index);
      table.columns[column.index].not_null = true;
    }
  } else {
    store::DeclaredIndex& index = table.indexes.emplace_back(store::DeclaredIndex{.is_unique = true});
    for (const duckdb::LogicalIndex column : key.GetLogicalIndexes(columns))
      index.columns.push_back(column.index);
  }
}

std::vector<store::ObjectPtr> dependents(const store::Transaction& transaction, const store::Object& object) {
  if (object.category() != Category::kSchema) return transaction.readers_of(object.id);
  std::vector<store::ObjectPtr> members;
  for (const auto& [id, member] : transaction.objects()) {
    if (store::Name{"", member->definition->name.schema} == object.definition->name)
      members.push_back(member);
  }
  return members;
}

}  // namespace

std::string qualified(const store::Name& name) { return kCatalogName + ('.' + name.to_sql()); }

store::ObjectPtr require(const store::Transaction& transaction, const store::Name& name, Category kind) {
  if (store::ObjectPtr object = transaction.find(name, kind)) return object;
  const std::string what = store::share_names(kind, Category::kTable) ? "table or view" : to_string(kind);
  throw QueryError("there is no " + what + " named " + name.to_string());
}

store::ObjectPtr require_rows(const store::Transaction& transaction, const store::Name& name) {
  store::ObjectPtr object = require(transaction, name);
  if (!store::has_rows(object->category())) {
    throw QueryError(object->name() + " is a plain view, which keeps no rows; make it a materialized view");
  }
  return object;
}

void expect_kind(const store::Object& object, Category kind) {
  if (object.category() != kind || object.definition->is_source()) {
    throw QueryError(object.name() + " is a " + object.kind().name() + ", not a " + to_string(kind));
  }
}

store::Definition table_definition(duckdb::ClientContext& context, const store::Name& name,
                                   const duckdb::CreateTableInfo& info) {
  if (!info.partition_keys.empty() || !info.sort_keys.empty()) {
    throw QueryError(name.to_string() + ": PARTITIONED BY and SORTED BY are not supported");
  }
  store::Definition table{.name = name};
  for (const duckdb::ColumnDefinition& column : info.columns.Logical()) {
    store::Column& own =
        table.columns.emplace_back(store::Column{column.Name().GetIdentifierName(), column.Type()});
    if (column.Generated()) {
      // DuckDB has put a cast to the column's type around it.
      const duckdb::ParsedExpression& value = column.GeneratedExpression();
      const bool is_cast = value.GetExpressionClass() == duckdb::ExpressionClass::CAST;
      own.generated_sql = (is_cast ? value.Cast<duckdb::CastExpression>().Child() : value).ToString();
    } else if (column.HasDefaultValue()) {
      own.default_sql = column.DefaultValue().ToString();
    }
    if (!column.Comment().IsNull()) table.comments[own.name] = column.Comment().ToString();
  }
  table.dependencies = dependencies_of(context, table);
  for (const auto& constraint : info.constraints) add_constraint(table, *constraint, info.columns);
  for (const auto& [option, value] : info.options) {
    Option given = evaluate_option(context, option, value.get());
    // DuckDB's parser gives NULL for an option without a value.
    if (given.value.IsNull()) given.value = duckdb::Value::BOOLEAN(true);
    if (given.name == "shard_key") {
      table.shard_key = shard_key_named(table, option_as_text(name, given));
      continue;
    }
    set_option(table.kind, name, given);
  }
  return table;
}

std::vector<std::size_t> shard_key_named(const store::Definition& table, const std::string& names) {
  std::vector<std::size_t> key;
  for (std::string name : duckdb::StringUtil::Split(names, ',')) {
    duckdb::StringUtil::Trim(name);
    const auto column = table.find_column(name);
    if (!column || std::ranges::count(key, *column) > 0) {
      throw QueryError(table.name.to_string() + ": shard_key names " + name +
                       (column ? " twice" : ", which is not one of its columns"));
    }
    key.push_back(*column);
  }
  if (key.empty()) throw QueryError(table.name.to_string() + ": shard_key must name a column");
  return key;
}

NewTable begin_table(store::Transaction& transaction, store::Definition definition, bool or_replace) {
  NewTable table;
  if (const store::ObjectPtr existing = transaction.find(definition.name); existing && or_replace) {
    expect_kind(*existing, Category::kTable);
    table.replaced = existing->id;
    transaction.edit_definition(existing->id, [](store::Definition& old) { old.name.name.clear(); });
  }
  table.id = transaction.create(std::move(definition));
  return table;
}

void finish_table(store::Transaction& transaction, const NewTable& table) {
  if (table.replaced != 0) transaction.replace(table.replaced, table.id);
}

void drop_object(store::Transaction& transaction, const store::Object& object, bool cascade) {
  for (const store::ObjectPtr& dependent : dependents(transaction, object)) {
    if (!cascade) {
      const char* relation = object.category() == Category::kSchema     ? " is in it"
                             : object.category() == Category::kSequence ? " draws on it"
                                                                        : " reads it";
      throw ConflictError("cannot drop " + object.name() + ": the " + dependent->kind().name() + " " +
                          dependent->name() + relation + "; drop that first, or add CASCADE");
    }
    if (transaction.find(dependent->id)) drop_object(transaction, *dependent, true);
  }
  drop_side_tables(transaction, object.id);
  forget_script_note(transaction, object);
  transaction.drop(object.id);
}

std::string script_note(Category kind, const store::Name& name) {
  return std::string("script ") + to_string(kind) + " " + name.to_sql();
}

void forget_script_note(store::Transaction& transaction, const store::Object& object) {
  if (const auto note =
          transaction.find({"", script_note(object.category(), object.definition->name)}, Category::kNote))
    transaction.drop(note->id);
}

}  // namespace deltaic::sql
