#include "streams/sources/source_state.hpp"

#include "store/files/record.hpp"

namespace deltaic::streams {

SourceState SourceState::of(const store::Object& source) {
  store::RecordReader in(source.progress.bookmark);
  SourceState state{in.text(), in.flag()};
  if (const auto separator = in.optional_number())
    state.spellings.decimal_separator = static_cast<char>(*separator);
  if (const auto order = in.optional_number())
    state.spellings.date_order = static_cast<connectors::DateOrder>(*order);
  state.latest = in.list([](store::RecordReader& item) { return static_cast<store::Time>(item.number()); });
  state.lag_bytes = in.number();
  state.lag_messages = in.number();
  connectors::Spellings& spellings = state.spellings;
  const auto read_text = [](store::RecordReader& item) { return item.text(); };
  spellings.is_complete = in.flag();
  spellings.has_decimals_as_text = in.flag();
  spellings.has_whole_table = in.flag();
  for (std::string& key : in.list(read_text)) spellings.twin_keys.insert(std::move(key));
  for (std::string& path : in.list(read_text)) spellings.found_columns.insert(std::move(path));
  for (auto& column : in.list([](store::RecordReader& item) {
         std::string name = item.text();
         return std::pair(std::move(name),
                          item.list([](store::RecordReader& part) { return part.number(); }));
       }))
    spellings.untyped_parts.insert(std::move(column));
  for (std::string& column : in.list(read_text)) spellings.marker_columns.insert(std::move(column));
  state.mirrored_with = in.text();
  state.truncating_files =
      in.list([](store::RecordReader& item) { return store::Origin{item.number(), item.text()}; });
  state.table_mark = in.text();
  return state;
}

std::string SourceState::encode() const {
  store::RecordWriter out;
  out.bytes(bookmark);
  out.number(has_been_read ? 1 : 0);
  out.optional_number(spellings.decimal_separator);
  out.optional_number(spellings.date_order ? std::optional(static_cast<std::uint64_t>(*spellings.date_order))
                                           : std::nullopt);
  out.list(latest, [](store::RecordWriter& item, store::Time time) {
    item.number(static_cast<std::uint64_t>(time));
  });
  out.number(lag_bytes);
  out.number(lag_messages);
  const auto write_text = [](store::RecordWriter& item, const std::string& text) { item.bytes(text); };
  out.number(spellings.is_complete ? 1 : 0);
  out.number(spellings.has_decimals_as_text ? 1 : 0);
  out.number(spellings.has_whole_table ? 1 : 0);
  out.list(spellings.twin_keys, write_text);
  out.list(spellings.found_columns, write_text);
  out.list(spellings.untyped_parts, [](store::RecordWriter& item, const auto& column) {
    item.bytes(column.first);
    item.list(column.second, [](store::RecordWriter& part, std::uint64_t number) { part.number(number); });
  });
  out.list(spellings.marker_columns, write_text);
  out.bytes(mirrored_with);
  out.list(truncating_files, [](store::RecordWriter& item, const store::Origin& origin) {
    item.number(origin.file);
    item.bytes(origin.name);
  });
  out.bytes(table_mark);
  return out.finish();
}

void SourceState::save(store::Transaction& transaction, store::ObjectId source) const {
  std::string bytes = encode();
  const store::ObjectPtr stored = transaction.get(source);
  if (bytes == stored->progress.bookmark && stored->progress.error.empty()) return;
  transaction.edit_progress(source, [&](store::Progress& progress) {
    progress.bookmark = std::move(bytes);
    progress.error.clear();
  });
}

connectors::Schema schema_of(const store::Definition& source, const connectors::Spellings& spellings) {
  return {source.columns, source.primary_key, source.kind.timing().event_time, spellings};
}

}  // namespace deltaic::streams
