#include "engine/streams/source_state.hpp"

#include "store/record.hpp"

namespace deltaic::engine {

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
  return {source.columns, source.primary_key, source.options.event_time, spellings};
}

}  // namespace deltaic::engine
