#include "sql/alter.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parsed_data/alter_table_info.hpp>
#include <duckdb/planner/binder.hpp>

#include "deltaic/error.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::AlterTableType;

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
    if (added.Generated()) throw QueryError(table_.name() + ": generated columns are not supported");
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
    if (info.expression) evaluate_constant(context_, *info.expression);
    column.default_sql = info.expression ? info.expression->ToString() : "";
    save();
  }

  void set_not_null(const duckdb::vector<duckdb::Identifier>& path, bool not_null) {
    const std::array column{number_of(path)};
    const std::string subject = table_.name() + ": " + columns_[column[0]].name;
    if (not_null) {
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

 private:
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

  void save() { transaction_.set_columns(table_.id, std::move(columns_), true); }

  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  const store::Object& table_;
  std::vector<store::Column> columns_;
};

void rename(store::Transaction& transaction, const store::Object& object, const duckdb::Identifier& name) {
  const store::Name renamed{object.definition->name.schema, name.GetIdentifierName()};
  if (const auto taken = transaction.find(renamed); taken && taken->id != object.id) {
    throw QueryError(std::string("a ") + to_string(taken->category()) + " named " + taken->name() +
                     " already exists");
  }
  if (const auto readers = transaction.readers_of(object.id); !readers.empty()) {
    throw ConflictError("cannot rename " + object.name() + ": the " + readers.front()->kind().name() + " " +
                        readers.front()->name() + " reads it");
  }
  transaction.edit_definition(object.id, [&](store::Definition& definition) { definition.name = renamed; });
}

[[noreturn]] void refuse(const store::Object& object) {
  throw QueryError("this change to " + object.name() +
                   " is not supported: ALTER can rename an object, set its " +
                   "options, add or widen a column, and set or drop a column's DEFAULT or NOT NULL");
}

}  // namespace

void alter_object(duckdb::ClientContext& context, store::Transaction& transaction,
                  const store::Object& object, duckdb::AlterInfo& info) {
  if (info.type == duckdb::AlterType::ALTER_VIEW &&
      info.Cast<duckdb::AlterViewInfo>().alter_view_type == duckdb::AlterViewType::RENAME_VIEW) {
    return rename(transaction, object, info.Cast<duckdb::RenameViewInfo>().new_view_name);
  }
  if (info.type != duckdb::AlterType::ALTER_TABLE) refuse(object);
  const AlterTableType type = info.Cast<duckdb::AlterTableInfo>().alter_table_type;
  if (type == AlterTableType::RENAME_TABLE) {
    return rename(transaction, object, info.Cast<duckdb::RenameTableInfo>().new_table_name);
  }
  expect_kind(object, store::Category::kTable);
  TableAlterer table(context, transaction, object);
  switch (type) {
    case AlterTableType::ADD_COLUMN:
      return table.add_column(info.Cast<duckdb::AddColumnInfo>());
    case AlterTableType::SET_DEFAULT:
      return table.set_default(info.Cast<duckdb::SetDefaultInfo>());
    case AlterTableType::SET_NOT_NULL:
      return table.set_not_null(info.Cast<duckdb::SetNotNullInfo>().column_path, true);
    case AlterTableType::DROP_NOT_NULL:
      return table.set_not_null(info.Cast<duckdb::DropNotNullInfo>().column_path, false);
    case AlterTableType::ALTER_COLUMN_TYPE:
      return table.widen(info.Cast<duckdb::ChangeColumnTypeInfo>());
    default:
      refuse(object);
  }
}

void set_options(store::Transaction& transaction, const store::Object& object,
                 const std::vector<Option>& options) {
  store::Kind after = object.definition->kind;
  for (const Option& option : options) set_option(after, object.definition->name, option);
  replace_options(transaction, object, after);
}

void replace_options(store::Transaction& transaction, const store::Object& object, const store::Kind& after) {
  const store::Kind before = object.definition->kind;
  transaction.edit_definition(object.id, [&](store::Definition& definition) { definition.kind = after; });
  // Readers of an append-only table keep too little state to see a delete.
  if (before.is_append_only() && !after.is_append_only()) transaction.invalidate_readers(object.id);
  for (const store::ObjectPtr& reader : transaction.readers_of(object.id)) {
    const auto follows = [&](const store::InputCursor& cursor) {
      return cursor.input == object.id && cursor.watermark;
    };
    const bool is_lost =
        before.timing().event_time != after.timing().event_time ||
        (before.is_append_only() && !after.is_append_only() && reader->kind().is<store::ContinuousTable>());
    if (is_lost && std::ranges::any_of(reader->progress.cursors, follows)) {
      throw ConflictError("this change would break the " + std::string(reader->kind().name()) + " " +
                          reader->name() + "; drop that first");
    }
  }
  store::check_time_options(*transaction.get(object.id)->definition);
  if (before.timing().event_time != after.timing().event_time) store::reset_watermark(transaction, object.id);
  if (before.refreshing().ivm != after.refreshing().ivm ||
      before.refreshing().range != after.refreshing().range) {
    transaction.edit_progress(object.id, [](store::Progress& progress) { progress.fingerprint = 0; });
  }
}

}  // namespace deltaic::sql
