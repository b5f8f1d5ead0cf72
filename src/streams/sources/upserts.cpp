#include "streams/sources/upserts.hpp"

#include "store/rows/row_finder.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::streams {
namespace {

/// Which of the rows of a round have the last word on their keys.
struct LastWords {
  enum class Word : std::uint8_t { kEarlier, kRow, kDelete };
  struct Chunk {
    duckdb::DataChunk* rows = nullptr;
    /// The number of its first row.
    std::size_t first = 0;
  };

  /// With `is_in_order`, a truncate voids the rows before it.
  LastWords(const store::Definition& source, const Arrivals& arrivals, bool is_in_order) {
    RowEncoder keys = key_encoder(source);
    std::size_t count = 0;
    for (const Arrival& arrival : arrivals) count += arrival.decoded.deletes.size();
    by_key.reserve(count);
    for (const Arrival& arrival : arrivals) {
      const connectors::Decoded& decoded = arrival.decoded;
      truncates |= !decoded.truncates.empty();
      std::size_t number = 0;
      for (const auto& rows : decoded.rows) {
        chunks.push_back({rows.get(), words.size()});
        keys.encode(*rows);
        for (std::size_t row = 0; row < rows->size(); ++row, ++number) {
          if (is_in_order && !decoded.truncates.empty() && number == decoded.truncates.back()) {
            by_key.clear();
            std::ranges::fill(words, Word::kEarlier);
          }
          const auto [last, is_new] = by_key.try_emplace(std::string(keys.key(row)), words.size());
          if (!is_new) words[std::exchange(last->second, words.size())] = Word::kEarlier;
          words.push_back(decoded.deletes[number] ? Word::kDelete : Word::kRow);
        }
      }
    }
  }

  std::vector<Chunk> chunks;
  /// One for each row.
  std::vector<Word> words;
  /// The number of its last row.
  std::unordered_map<std::string, std::size_t> by_key;
  bool truncates = false;
};

/// Looks each key up. A row that is stored as it comes is left alone.
store::WriteCounts change_rows(store::Transaction& transaction, store::ObjectId source,
                               const LastWords& last) {
  store::RowWriter writer(transaction, source, true);
  const store::RowFormat format(*writer.object().definition);
  PerWorker<RowEncoder> encoders;
  PerWorker<store::RowFinder> finders;
  parallel_for(
      last.chunks.size(), last.words.size() > kRowsWorthAThread, [&](Worker worker, std::size_t number) {
        duckdb::DataChunk& rows = *last.chunks[number].rows;
        const auto words = std::span(last.words).subspan(last.chunks[number].first, rows.size());
        std::vector<bool> is_stored(rows.size());
        if (writer.object().contents.rows > 0) {
          RowEncoder& encoder = encoders.get(worker, format.encoder());
          encoder.encode(rows);
          std::vector<std::uint64_t> wanted;
          for (const LastWords::Word word : words)
            wanted.push_back(word == LastWords::Word::kEarlier ? 0 : UINT64_MAX);
          std::vector<store::RowId> replaced;
          store::RowFinder& finder = finders.get(worker, writer.object(), format);
          finder.look_up(rows);
          finder.read_more(std::move(wanted), [&](std::size_t row, store::RowId id, std::string_view stored) {
            if (!stored.starts_with(encoder.key(row))) return;
            is_stored[row] = words[row] == LastWords::Word::kRow && stored == encoder.row(row);
            if (!is_stored[row]) replaced.push_back(id);
          });
          writer.erase(replaced);
        }
        send_rows_if(
            worker, {rows, insert_weights()},
            [&](std::size_t row) { return words[row] == LastWords::Word::kRow && !is_stored[row]; },
            [&](Worker own, const Batch& batch) { writer.insert(own, batch.rows); });
      });
  return writer.finish();
}

/// After a truncate, which few rows may have come through.
store::WriteCounts replace_rows(store::Transaction& transaction, store::ObjectId source,
                                const LastWords& last, const SparedKeys& spared) {
  const store::ObjectPtr before = transaction.get(source);
  store::TableWriter writer(transaction, source, store::TableWriter::Mode::kChange, true);
  retract_rows_unless(transaction, *before, writer, [&](std::string_view key) {
    return spared && spared(key) && !last.by_key.contains(std::string(key));
  });
  for (const LastWords::Chunk& chunk : last.chunks) {
    send_rows_if(
        0, {*chunk.rows, insert_weights()},
        [&](std::size_t row) { return last.words[chunk.first + row] == LastWords::Word::kRow; },
        [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); });
  }
  return writer.finish();
}

}  // namespace

RowEncoder key_encoder(const store::Definition& source) {
  std::vector<Field> fields;
  for (const std::size_t column : source.primary_key) fields.push_back(Field::key(column));
  return RowEncoder(fields, fields.size());
}

void retract_rows_unless(const store::Transaction& transaction, const store::Object& source,
                         store::TableWriter& writer, const SparedKeys& is_spared) {
  store::Scan scan(transaction, source, store::all_columns(source));
  scan.add_current_rows();
  RowEncoder keys = key_encoder(*source.definition);
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    keys.encode(rows);
    send_rows_if(
        0, {rows, delete_weights()}, [&](std::size_t row) { return !is_spared(keys.key(row)); },
        [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); });
  });
}

void void_row(const store::Definition& source, connectors::Decoded& decoded, std::size_t number,
              duckdb::DataChunk& chunk, std::size_t index) {
  // No row has a NULL key, so this deletes nothing.
  decoded.deletes[number] = true;
  duckdb::FlatVector::SetNull(chunk.data[source.primary_key[0]], index, true);
  const auto partial =
      std::ranges::lower_bound(decoded.partials, number, {}, &connectors::Decoded::Partial::row);
  if (partial != decoded.partials.end() && partial->row == number) *partial = {number, partial->record};
}

std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source, const Arrivals& arrivals,
                            const SparedKeys& spared) {
  const LastWords words(*transaction.get(source)->definition, arrivals, !spared);
  const store::WriteCounts counts = words.truncates ? replace_rows(transaction, source, words, spared)
                                                    : change_rows(transaction, source, words);
  return counts.inserted + counts.deleted;
}

}  // namespace deltaic::streams
