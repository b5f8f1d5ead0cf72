#include "store/rows/shards.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::store {

bool is_copied(const Definition& definition) {
  // Expiry leaves no history by which a copy could follow it. What has no schema belongs to another object.
  return definition.kind.category() == Category::kTable && !definition.is_split &&
         definition.kind.keeps_rows() && definition.kind.timing().expire_after == 0 &&
         !definition.name.schema.empty();
}

std::vector<std::size_t> shard_key_of(const Object& object) {
  std::vector<std::size_t> columns = object.definition->shard_key;
  for (std::size_t& column : columns) column = object.contents.layout().place_of(column).value();
  return columns;
}

bool rows_stay_with(const Object& object, std::size_t column, const duckdb::LogicalType& type) {
  const duckdb::LogicalType& was = object.definition->columns[column].type;
  return !object.is_on_shards() || object.contents.rows == 0 || was == type || widens(was, type) ||
         std::ranges::count(shard_key_of(object), column) == 0;
}

void tell_shards(Transaction& transaction) {
  if (transaction.member().is_head()) transaction.storage().shards->catch_up(transaction);
}

void check_shard_key(const Object* before, const Object& object) {
  const Definition& definition = *object.definition;
  const Layout& layout = object.contents.layout();
  const auto refuse = [&](const std::string& why) { throw QueryError(object.name() + ": " + why); };
  const bool is_table = object.category() == Category::kTable;
  if (!is_table && std::ranges::none_of(definition.indexes, &DeclaredIndex::is_unique)) return;

  std::string names;
  for (const std::size_t id : definition.shard_key) {
    const Column& column = definition.columns[layout.place_of(id).value()];
    names += (names.empty() ? "" : ", ") + column.name;
    const auto old = before != nullptr ? before->contents.layout().place_of(id) : std::nullopt;
    if (is_table && old && !rows_stay_with(*before, *old, column.type))
      refuse(column.name + " is part of its shard_key, so it cannot become " + column.type.ToString());
  }
  const auto check_holds_key = [&](const std::vector<std::size_t>& columns, const std::string& what) {
    const std::vector<std::size_t> ids = object.column_ids(columns);
    const auto is_held = [&](std::size_t id) { return std::ranges::count(ids, id) > 0; };
    if (names.empty()) refuse(what + " cannot be checked, as its rows are spread over the shards by no key");
    if (!std::ranges::all_of(definition.shard_key, is_held))
      refuse(what + " must contain the shard_key (" + names + "), so that one shard can check it");
  };
  if (definition.has_reliable_key()) check_holds_key(definition.primary_key, "its primary key");
  for (const DeclaredIndex& index : definition.indexes) {
    if (!index.is_unique) continue;
    check_holds_key(index.expressions.empty() ? index.columns : std::vector<std::size_t>(),
                    index.name.empty() ? "a UNIQUE constraint" : "the unique index " + index.name);
  }
  if (definition.kind.timing().expire_after != 0)
    refuse("expire_after is not supported with a shard_key; DELETE the old rows instead");
  if (!definition.kind.keeps_rows()) refuse("keep_rows = false is not supported with a shard_key");
}

void pass_time(Transaction& transaction, const Object& before, Time watermark, std::uint64_t rows_ahead) {
  const ObjectPtr table = transaction.get(before.id);
  if (!time_column(*table->definition)) return;
  const RowId first = before.contents.position.next_row_id;
  if (const RowId end = table->contents.position.next_row_id; first < end) {
    const RowId unread = first_unread_row(transaction, *table);
    transaction.edit_contents(before.id, [&](Contents& contents) {
      restrain(contents.timeline, {first, end, kEndOfTime, kNoTime}, unread);
      contents.timeline.rows_ahead += rows_ahead;
    });
  }
  advance_watermark(transaction, before.id, watermark);
}

}  // namespace deltaic::store
