#include "sql/alter_columns.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/parser/constraints/unique_constraint.hpp>
#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/planner/binder.hpp>
#include "deltaic/error.hpp"
#include "sql/options.hpp"
#include "sql/table_expressions.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/shards.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {
namespace {

class TableAlterer {
 public:
  TableAlterer(duckdb::ClientContext& context, store::Transaction& transaction, const store::Object& table)
      : context_(context), transaction_(transaction), table_(table), columns_(table.definition->columns) {}

  void add_column(const duckdb::AddColumnInfo& info) {
    const duckdb::ColumnDefinition& added = info.new_column;
    store::Column column{.name = added.Name().GetIdentifierName(), .type = bound(added.Type())};
    if (table_.definition->find_column(column.name)) {
      if (info.if_column_not_exists) return;
      throw QueryError(table_.name() + " already has a column " + column.name);
    }
    if (added.Generated())
      throw QueryError(table_.name() + ": a generated column cannot be added later; compute it in a view");
    if (added.HasDefaultValue()) {
      const duckdb::Value value = evaluate_constant(context_, added.DefaultValue());
      column.backfill = store::encode_value(value.CastAs(context_, column.type));
      if (!value.IsNull()) column.default_sql = added.DefaultValue().ToString();
    }
    columns_.push_back(std::move(column));
    save();
  }

  void set_default(const duckdb::SetDefaultInfo& info) {
    store::Column& column = columns_[number_of(info.column_path)];
    refuse_if_generated(column);
    column.default_sql = info.expression ? info.expression->ToString() : "";
    save();
  }

  void set_not_null(const duckdb::vector<duckdb::Identifier>& path, bool not_null) {
    const std::array column{number_of(path)};
    refuse_if_generated(columns_[column[0]]);
    const std::string subject = table_.name() + ": " + columns_[column[0]].name;
    if (not_null) {
      store::tell_shards(transaction_);
      store::scan_rows(transaction_, table_, column, {}, [&](Worker /*worker*/, const Batch& batch) {
        if (duckdb::VectorOperations::HasNull(batch.rows.data[0]))
          throw ConflictError(subject + " holds a NULL");
      });
    } else if (std::ranges::count(table_.definition->primary_key, column[0]) > 0) {
      throw ConflictError(subject + " is part of the primary key, so it cannot be NULL");
    } else {
      transaction_.invalidate_readers(table_.id);
    }
    columns_[column[0]].not_null = not_null;
    save();
  }

  void widen(const duckdb::ChangeColumnTypeInfo& info) {
    store::Column& column = columns_[number_of(info.column_path)];
    refuse_if_generated(column);
    if (const auto generated = generated_from(number_of(info.column_path)); !generated.empty())
      throw QueryError(table_.name() + ": the type of " + column.name + " must stay, as " + generated[0] +
                       " is generated from it");
    const duckdb::LogicalType type = bound(info.target_type);
    const duckdb::CastExpression plain(info.target_type,
                                       duckdb::make_uniq<duckdb::ColumnRefExpression>(info.column_path));
    if (info.expression->ToString() != plain.ToString() ||
        !(type == column.type || store::widens(column.type, type) ||
          (column.is_untyped &&
           store::has_no_values_yet(transaction_, table_, number_of(info.column_path), type)))) {
      throw QueryError(table_.name() + ": " + column.name +
                       " can only be widened, without USING, to a type that holds every " +
                       column.type.ToString() + "; for any other change use CREATE OR REPLACE TABLE ... AS");
    }
    column.type = type;
    column.is_untyped = false;
    save();
  }

  void drop_column(const duckdb::RemoveColumnInfo& info) {
    if (info.if_column_exists && !table_.definition->find_column(info.removed_column.GetIdentifierName()))
      return;
    const std::size_t column = number_of({info.removed_column});
    if (const std::string why = why_needed(column, info.cascade); !why.empty())
      throw ConflictError("cannot drop the column " + columns_[column].name + " of " + table_.name() + ": " +
                          why);
    for (const std::string& generated : generated_from(column)) {
      const duckdb::RemoveColumnInfo further(info.GetAlterEntryData(), generated, true, true);
      TableAlterer(context_, transaction_, *transaction_.get(table_.id)).drop_column(further);
    }
    transaction_.edit_definition(table_.id, [&](store::Definition& table) {
      std::erase_if(table.checks, [&](const std::string& check) { return reads(check, column); });
    });
    transaction_.drop_column(
        table_.id, transaction_.get(table_.id)->definition->find_column(columns_[column].name).value());
    note_dependencies();
  }

  void rename_column(const duckdb::RenameColumnInfo& info) {
    const std::size_t column = number_of({info.old_name});
    const std::string& name = info.new_name.GetIdentifierName();
    const store::Definition& before = *table_.definition;
    if (before.find_column(name).value_or(column) != column)
      throw QueryError(table_.name() + " already has a column " + name);
    const auto follow = [&](std::string& sql) {
      if (reads(sql, column)) sql = with_column_renamed(context_, sql, before, column, name);
    };
    transaction_.edit_definition(table_.id, [&](store::Definition& table) {
      if (store::time_column(before) == column) table.kind.own_timing()->event_time = name;
      if (auto comment = table.comments.extract(std::exchange(table.columns[column].name, name)))
        table.comments[name] = comment.mapped();
      std::ranges::for_each(table.checks, follow);
      std::ranges::for_each(table.columns, follow, &store::Column::generated_sql);
      for (store::DeclaredIndex& index : table.indexes) std::ranges::for_each(index.expressions, follow);
    });
    transaction_.edit_contents(table_.id, [&](store::Contents& contents) {
      for (store::RowIndex& index : contents.indexes) std::ranges::for_each(index.key.expressions, follow);
    });
  }

  void add_key(const duckdb::UniqueConstraint& constraint) {
    std::vector<std::size_t> key;
    for (const duckdb::Identifier& name : constraint.GetColumnNames()) {
      refuse_if_generated(columns_[key.emplace_back(number_of({name}))]);
    }
    if (!constraint.IsPrimaryKey())
      return store::declare_index(transaction_, table_.id, {.is_unique = true, .columns = key});
    if (!table_.definition->primary_key.empty())
      throw QueryError(table_.name() + " already has a primary key");
    for (const duckdb::Identifier& name : constraint.GetColumnNames()) set_not_null({name}, true);
    store::change_key(transaction_, table_.id, key);
  }

 private:
  bool reads(const std::string& sql, std::size_t column) const {
    return !sql.empty() && std::ranges::binary_search(columns_in(context_, sql, *table_.definition), column);
  }

  std::vector<std::string> generated_from(std::size_t column) const {
    std::vector<std::string> names;
    for (const store::Column& other : columns_) {
      if (reads(other.generated_sql, column)) names.push_back(other.name);
    }
    return names;
  }

  void refuse_if_generated(const store::Column& column) const {
    if (column.is_generated())
      throw QueryError(table_.name() + ": this cannot be done to the generated column " + column.name);
  }

  /// What the table itself needs it for, if anything. A check on it alone goes with it.
  std::string why_needed(std::size_t column, bool cascade) const {
    const store::Definition& table = *table_.definition;
    if (table.written_columns() == std::vector{column}) return "it is the only one";
    if (std::ranges::count(table.primary_key, column) > 0) return "it is part of the primary key";
    if (store::time_column(table) == column) return "it is the event_time";
    if (std::ranges::count(store::shard_key_of(table_), column) > 0) return "it is part of the shard_key";
    for (const store::DeclaredIndex& index : table.indexes) {
      if (std::ranges::count(index.columns, column) > 0)
        return index.name.empty() ? "it is part of a UNIQUE constraint"
                                  : "the index " + index.name + " is on it; drop that first";
    }
    for (const std::string& check : table.checks) {
      if (reads(check, column) && columns_in(context_, check, table).size() > 1)
        return "CHECK " + check + " reads it";
    }
    const std::vector<std::string> generated = generated_from(column);
    return generated.empty() || cascade
               ? ""
               : generated[0] + " is generated from it; drop that first, or add CASCADE";
  }

  void note_dependencies() {
    transaction_.edit_definition(
        table_.id, [&](store::Definition& table) { table.dependencies = dependencies_of(context_, table); });
    note_functions_of(context_, *transaction_.get(table_.id)->definition);
  }

  std::size_t number_of(const duckdb::vector<duckdb::Identifier>& path) const {
    const auto column = table_.definition->find_column(path.front().GetIdentifierName());
    if (!column) throw QueryError(table_.name() + " has no column " + path.front());
    if (path.size() > 1)
      throw QueryError(table_.name() + ": the fields of " + path.front() + " cannot be altered");
    return *column;
  }

  duckdb::LogicalType bound(duckdb::LogicalType type) const {
    duckdb::Binder::CreateBinder(context_)->BindLogicalType(type);
    return type;
  }

  void save() {
    transaction_.set_columns(table_.id, columns_, true);
    note_dependencies();
    store::fit_indexes(transaction_, table_.id);
  }

  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  const store::Object& table_;
  std::vector<store::Column> columns_;
};

}  // namespace

bool alter_columns(duckdb::ClientContext& context, store::Transaction& transaction,
                   const store::Object& table, const duckdb::AlterTableInfo& info) {
  using enum duckdb::AlterTableType;
  TableAlterer alterer(context, transaction, table);
  const duckdb::AlterTableType type = info.alter_table_type;
  const auto* constraint =
      type == ADD_CONSTRAINT ? info.Cast<duckdb::AddConstraintInfo>().constraint.get() : nullptr;
  if (type == ADD_COLUMN) {
    alterer.add_column(info.Cast<duckdb::AddColumnInfo>());
  } else if (type == REMOVE_COLUMN) {
    alterer.drop_column(info.Cast<duckdb::RemoveColumnInfo>());
  } else if (type == RENAME_COLUMN) {
    alterer.rename_column(info.Cast<duckdb::RenameColumnInfo>());
  } else if (type == SET_DEFAULT) {
    alterer.set_default(info.Cast<duckdb::SetDefaultInfo>());
  } else if (type == SET_NOT_NULL) {
    alterer.set_not_null(info.Cast<duckdb::SetNotNullInfo>().column_path, true);
  } else if (type == DROP_NOT_NULL) {
    alterer.set_not_null(info.Cast<duckdb::DropNotNullInfo>().column_path, false);
  } else if (type == ALTER_COLUMN_TYPE) {
    alterer.widen(info.Cast<duckdb::ChangeColumnTypeInfo>());
  } else if (constraint != nullptr && constraint->type == duckdb::ConstraintType::UNIQUE) {
    alterer.add_key(constraint->Cast<duckdb::UniqueConstraint>());
  } else {
    return false;
  }
  return true;
}

}  // namespace deltaic::sql
