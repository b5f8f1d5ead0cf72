// An entry is a note's name as a record's field, and then the note. The entry with the empty name has the
// time at which its index was begun.
#include "streams/sources/recent_notes.hpp"

#include "base/hash.hpp"
#include "index/sorter.hpp"
#include "store/files/record.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::streams {
namespace {

std::size_t young_index(RecentNotes::Kind kind) { return 2 * static_cast<std::size_t>(kind); }

Index index_of_notes(const store::Object& source, std::size_t number) {
  return number < source.progress.indexes.size() ? source.progress.indexes[number] : Index{};
}

std::string note_prefix(std::string_view name) {
  store::RecordWriter out;
  out.bytes(name);
  return out.finish();
}

std::optional<std::string_view> note_in(Cursor& index, std::string_view name) {
  const std::string prefix = note_prefix(name);
  index.seek_key(hash32(name), prefix);
  return index.valid() ? std::optional(index.entry().bytes.substr(prefix.size())) : std::nullopt;
}

}  // namespace

RecentNotes::RecentNotes(const store::Object& source, Kind kind)
    : source_(source.id),
      kind_(kind),
      young_(index_of_notes(source, young_index(kind))),
      old_(index_of_notes(source, young_index(kind) + 1)) {}

std::optional<std::string_view> RecentNotes::find(std::string_view name) {
  const auto found = note_in(young_, name);
  return found ? found : note_in(old_, name);
}

void RecentNotes::add(store::Transaction& transaction,
                      const std::unordered_map<std::string, std::string>& notes) {
  if (notes.empty()) return;
  const store::Time now = store::wall_clock();
  const store::Time lifetime = kind_ == Kind::kStamps ? store::kOneDay : 60'000'000;
  const auto begun = note_in(young_, "");
  const bool begins =
      !begun || now - static_cast<store::Time>(store::RecordReader(*begun).number()) > lifetime;
  Sorter change(transaction.blobs());
  const auto write = [&](std::string_view name, std::string_view note, Weight weight) {
    change.add(0, {hash32(name), note_prefix(name).append(note), weight});
  };
  if (begins) {
    store::RecordWriter time;
    time.number(now);
    write("", time.finish(), 1);
  }
  for (const auto& [name, note] : notes) {
    if (const auto earlier = begins ? std::nullopt : note_in(young_, name)) write(name, *earlier, -1);
    write(name, note, 1);
  }
  const Index added = change.finish();
  transaction.edit_progress(source_, [&](store::Progress& progress) {
    const std::size_t young = young_index(kind_);
    progress.indexes.resize(std::max(progress.indexes.size(), young + 2));
    if (begins) progress.indexes[young + 1] = std::exchange(progress.indexes[young], {});
    progress.indexes[young].add(added);
  });
}

}  // namespace deltaic::streams
