#include "operators/stale_state.hpp"

#include "index/cursor.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::operators {

std::string encoded_time(store::Time time, const duckdb::LogicalType& type) {
  duckdb::DataChunk row;
  row.data.push_back(store::time_vector({&time, 1}, type));
  RowEncoder encoder(exact_fields(1));
  encoder.encode(row);
  return std::string(encoder.row(0));
}

store::Time decoded_time(std::string_view entry, const duckdb::LogicalType& type) {
  duckdb::Vector value(type, 1);
  const char* position = entry.data();
  decode_column(&position, 1, value);
  duckdb::FlatVector::SetSize(value, 1);
  return store::read_times(value)[0];
}

void Staleness::sweep(Index& index, store::Time horizon, BlobSpace& blobs) const {
  if (due_for_merging(index) != 0) return;
  const std::string fresh = encoded_time(horizon - lookahead, layout.parts()[time_part].type);
  const std::size_t parts = hash_ranges_for(index.stored_entries());
  RunWriter writer(blobs, parts);
  parallel_for(parts, true, [&](Worker, std::size_t part) {
    const HashRange range = HashRange::part(part, parts);
    RunWriter::Part& out = writer.part(part);
    std::optional<Entry> newest_stale;
    Cursor cursor(index);
    for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
      const Entry& entry = cursor.entry();
      const bool stale = layout.part(entry.bytes, time_part) < fresh;
      if (newest_stale && !(stale && entry.bytes.starts_with(layout.key(newest_stale->bytes))))
        out.add(*newest_stale);
      newest_stale = stale && keeps_newest ? std::optional(entry) : std::nullopt;
      if (!stale) out.add(entry);
    }
    if (newest_stale) out.add(*newest_stale);
    out.finish();
  });
  const RunPtr run = writer.finish();
  index.runs.assign(run ? 1 : 0, run);
}

}  // namespace deltaic::operators
