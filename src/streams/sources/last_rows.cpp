#include "streams/sources/last_rows.hpp"

#include "base/hash.hpp"
#include "index/cursor.hpp"

namespace deltaic::streams {

LastRows::LastRows(const store::Definition& source, BlobSpace& blobs)
    : types_(source.types()),
      key_(source.primary_key),
      keys_(key_encoder(source)),
      rows_(exact_fields(types_.size())),
      sorter_(blobs) {}

void LastRows::add(const connectors::Decoded& decoded) {
  std::string entry;
  std::size_t number = 0;
  for (const auto& rows : decoded.rows) {
    keys_.encode(*rows);
    rows_.encode(*rows);
    for (std::size_t row = 0; row < rows->size(); ++row, ++number, ++count_) {
      if (!decoded.truncates.empty() && number == decoded.truncates.back()) first_kept_ = count_;
      const Stamp stamp{__builtin_bswap64(~count_), decoded.deletes[number] ? 1U : 0U};
      entry.assign(keys_.key(row))
          .append(reinterpret_cast<const char*>(&stamp), sizeof stamp)
          .append(rows_.row(row));
      sorter_.add(0, {hash32(keys_.key(row)), entry, 1});
    }
  }
}

void LastRows::finish(store::TableWriter& writer) {
  std::vector<const char*> positions;
  const auto flush = [&] {
    if (positions.empty()) return;
    duckdb::DataChunk rows;
    for (const duckdb::LogicalType& type : types_)
      decode_column(positions.data(), positions.size(), rows.data.emplace_back(type));
    rows.SetChildCardinality(positions.size());
    writer.apply(0, {rows, insert_weights()});
    positions.clear();
  };
  Cursor cursor(sorter_.finish());
  std::string_view last_key;
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    const char* in = cursor.entry().bytes.data();
    for (const std::size_t column : key_) in = skip_value(in, types_[column], false);
    const std::string_view key(cursor.entry().bytes.data(), in);
    const auto stamp = load<Stamp>(in);
    if (std::exchange(last_key, key) == key || stamp.deletes != 0 ||
        ~__builtin_bswap64(stamp.countdown) < first_kept_)
      continue;
    positions.push_back(in + sizeof stamp);
    if (positions.size() == kBatchRows) flush();
  }
  flush();
}

}  // namespace deltaic::streams
