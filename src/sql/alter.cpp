#include "sql/alter.hpp"

#include <duckdb/parser/parsed_data/alter_table_info.hpp>

#include <duckdb/catalog/catalog_entry/view_catalog_entry.hpp>
#include <duckdb/parser/parsed_data/comment_on_column_info.hpp>
#include "deltaic/error.hpp"
#include "sql/alter_columns.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "sql/session.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::sql {
namespace {

using duckdb::AlterTableType;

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

std::optional<std::string> text_in(const duckdb::Value& value) {
  return value.IsNull() ? std::nullopt : std::optional(value.ToString());
}

/// As the object spells it.
std::string column_named(duckdb::ClientContext& context, const store::Object& object,
                         const duckdb::Identifier& name) {
  if (object.kind().is<store::SqlView>()) {
    auto& view = Session::of(context).entry_for(context, object)->Cast<duckdb::ViewCatalogEntry>();
    return view.ResolveColumnName(name).GetIdentifierName();
  }
  const auto column = object.definition->find_column(name.GetIdentifierName());
  if (!column) throw QueryError(object.name() + " has no column " + name);
  return object.definition->columns[*column].name;
}

void set_comment(store::Transaction& transaction, store::ObjectId id, const std::string& column,
                 const duckdb::Value& comment) {
  transaction.edit_definition(id, [&](store::Definition& definition) {
    definition.comments.erase(column);
    if (const auto text = text_in(comment)) definition.comments[column] = *text;
  });
}

[[noreturn]] void refuse(const store::Object& object) {
  throw QueryError("this change to " + object.name() +
                   " is not supported: ALTER can rename an object, set its " +
                   "options, add a key, add, drop, rename or widen a column, and set or drop a column's "
                   "DEFAULT or NOT NULL");
}

}  // namespace

void alter_object(duckdb::ClientContext& context, store::Transaction& transaction,
                  const store::Object& object, duckdb::AlterInfo& info) {
  if (info.type == duckdb::AlterType::SET_COMMENT)
    return set_comment(transaction, object.id, "", info.Cast<duckdb::SetCommentInfo>().comment_value);
  if (info.type == duckdb::AlterType::SET_COLUMN_COMMENT) {
    const auto& own = info.Cast<duckdb::SetColumnCommentInfo>();
    return set_comment(transaction, object.id, column_named(context, object, own.column_name),
                       own.comment_value);
  }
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
  if (!alter_columns(context, transaction, object, info.Cast<duckdb::AlterTableInfo>())) refuse(object);
}

void alter_index(store::Transaction& transaction, const IndexPlace& place, duckdb::AlterInfo& info) {
  if (info.type != duckdb::AlterType::SET_COMMENT)
    throw QueryError("an index cannot be altered; drop it and create it again");
  transaction.edit_definition(place.table->id, [&](store::Definition& table) {
    table.indexes[place.number].comment = text_in(info.Cast<duckdb::SetCommentInfo>().comment_value);
  });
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
  // Joins must keep the rows that their input no longer will.
  if ((before.is_append_only() && !after.is_append_only()) || before.keeps_rows() != after.keeps_rows())
    transaction.invalidate_readers(object.id);
  for (const store::ObjectPtr& reader : transaction.readers_of(object.id)) {
    const auto follows = [&](const store::InputCursor& cursor) {
      return cursor.input == object.id && cursor.watermark;
    };
    const bool is_lost =
        before.timing().event_time != after.timing().event_time ||
        (before.is_append_only() && !after.is_append_only() && reader->kind().is<store::ContinuousTable>());
    // Without `ivm` its rows go to the head, and their history ends.
    const bool is_left_behind = object.definition->is_split && before.refreshing().ivm &&
                                !after.refreshing().ivm && reader->kind().is_append_only();
    if (is_left_behind || (is_lost && std::ranges::any_of(reader->progress.cursors, follows))) {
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
