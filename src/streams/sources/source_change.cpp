#include "streams/sources/source_change.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/files/file_bookmark.hpp"
#include "deltaic/error.hpp"
#include "sql/rejects.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/origin_writer.hpp"
#include "streams/sources/source_reader.hpp"
#include "streams/sources/superseded.hpp"

namespace deltaic::streams {
namespace {

using connectors::FileBookmark;

std::optional<std::string> file_bookmark_at(const store::Object& source, const std::string& uri,
                                            bool is_vouched) {
  FileBookmark stayed = FileBookmark::decode(input_bookmark(source));
  stayed.move_to(source.kind().connector()->uri);
  FileBookmark moved = stayed;
  moved.move_to(uri);
  stayed.uri = uri;
  const FileBookmark::Found where_they_were = stayed.find_in(uri);
  const FileBookmark::Found at_new_place = moved.find_in(uri);
  if (std::max(where_they_were, at_new_place) == FileBookmark::Found::kNone && !is_vouched)
    return std::nullopt;
  return (where_they_were > at_new_place ? stayed : moved).encode();
}

void copy_by_name(store::Transaction& transaction, const store::Object& from, const store::Object& to) {
  store::OriginWriter writer(transaction, to.id);
  const auto copy = [&](const store::Origin& origin, duckdb::DataChunk& rows) {
    duckdb::DataChunk carried;
    for (const store::Column& column : to.definition->columns) {
      const auto old = from.definition->find_column(column.name);
      if (!old) {
        carried.data.emplace_back(duckdb::Value(column.type), duckdb::count_t(rows.size()));
        continue;
      }
      carried.data.push_back(store::cast_exactly(rows.data[*old], column.type, [&](std::size_t row) {
        throw ConflictError(rows.GetValue(*old, row).ToSQLString() + " does not fit " + column.name + " (" +
                            column.type.ToString() + ")");
      }));
    }
    carried.SetChildCardinality(rows.size());
    writer.insert(origin, carried);
  };
  store::read_rows_from(transaction, std::make_shared<const store::Object>(from), {.has_all = true},
                        store::all_columns(from), copy);
  writer.finish();
}

}  // namespace

bool keeps_the_same_rows(const store::Definition& before, const store::Definition& after) {
  const auto essence = [](const store::Definition& source) {
    const auto settings = connectors::SourceSettings::of(source);
    return std::tuple(settings.table.empty(), settings.plugin.name, settings.key, settings.order_by,
                      settings.mode, settings.has_metadata, settings.shard_key,
                      settings.format == connectors::InputFormat::kDebezium);
  };
  return essence(before) == essence(after);
}

bool reads_alike(const store::Definition& before, const store::Definition& after) {
  const auto manner = [](const store::Definition& source) {
    const auto settings = connectors::SourceSettings::of(source);
    return std::tuple(settings.format, settings.encoding, settings.delimiter, settings.escape,
                      settings.has_header, settings.null_cells, settings.decimal_separator,
                      settings.date_order, settings.epoch_scale, settings.has_decimals_as_text);
  };
  return manner(before) == manner(after);
}

std::optional<std::string> bookmark_at(const store::Object& source, const store::Definition& wanted,
                                       bool is_vouched) {
  const auto old = connectors::SourceSettings::of(*source.definition);
  const auto next = connectors::SourceSettings::of(wanted);
  if (old.table.empty() != next.table.empty() || old.mode != next.mode || old.plugin.name != next.plugin.name)
    return std::nullopt;
  // Only its connector knows which options tell its input from another.
  if (old.is_plugged()) {
    const bool is_same = is_vouched || (old.uri == next.uri && old.plugin.options == next.plugin.options);
    return is_same ? std::optional(input_bookmark(source)) : std::nullopt;
  }
  const bool appends = old.mode == connectors::SourceSettings::Mode::kAppend;
  // The cursor of a mirror tells whether another address has the same table, and the bookmark of a topic
  // whether other brokers have the same one. A mirror of files stores only the difference.
  const bool is_same_topic = connectors::is_kafka(old.uri) && connectors::is_kafka(next.uri) &&
                             connectors::stream_name(old.uri) == connectors::stream_name(next.uri);
  if (!old.table.empty() || is_same_topic || (!appends && (is_vouched || old.uri == next.uri)))
    return SourceState::of(source).bookmark;
  if (old.uri == next.uri) return input_bookmark(source);
  if (!appends || !old.reads_files() || !next.reads_files()) return std::nullopt;
  if (!old.reads_objects() && !next.reads_objects()) return file_bookmark_at(source, next.uri, is_vouched);
  return is_vouched ? std::optional(input_bookmark(source)) : std::nullopt;
}

void carry_rows(store::Transaction& transaction, const store::Object& from, store::ObjectId to) {
  const store::ObjectPtr target = transaction.get(to);
  if (from.is_on_shards() || target->is_on_shards())
    throw ConflictError("a source with a shard_key takes over no rows");
  copy_by_name(transaction, from, *target);
  const auto key_of = [](const store::Object& source) {
    return connectors::SourceSettings::of(*source.definition).key;
  };
  for (const sql::SideTable table : kSupersededTables) {
    const store::ObjectPtr rows = transaction.find(sql::side_table_name(table, from.id));
    if (rows && key_of(from) == key_of(*target))
      copy_by_name(transaction, *rows, *superseded_table(transaction, to, table, true));
  }
  const bool keeps_time = from.kind().timing().event_time == target->kind().timing().event_time;
  transaction.edit_contents(to, [&](store::Contents& contents) {
    const store::Timeline& old = from.contents.timeline;
    contents.timeline.has_dropped_rows = old.has_dropped_rows;
    contents.timeline.latest_expired = old.latest_expired;
    if (keeps_time) contents.timeline.watermark = old.watermark;
  });
  sql::hand_over_rejects(transaction, from.id, to);
  sql::drop_side_tables(transaction, from.id);
}

}  // namespace deltaic::streams
