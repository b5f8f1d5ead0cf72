#include "streams/sources/upserts.hpp"

namespace deltaic::streams {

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

Upserts::Upserts(const store::Definition& source, const Arrivals& arrivals, SparedKeys spared)
    : arrivals_(arrivals), spared_(std::move(spared)) {
  RowEncoder keys = key_encoder(source);
  for (const Arrival& arrival : arrivals) {
    const connectors::Decoded& decoded = arrival.decoded;
    truncates_ |= !decoded.truncates.empty();
    std::size_t number = 0;
    for (const auto& rows : decoded.rows) {
      keys.encode(*rows);
      for (std::size_t row = 0; row < rows->size(); ++row, ++number) {
        if (!spared_ && !decoded.truncates.empty() && number == decoded.truncates.back()) {
          last_.clear();
          is_kept_.assign(is_kept_.size(), false);
        }
        const auto [last, is_new] = last_.try_emplace(std::string(keys.key(row)), is_kept_.size());
        if (!is_new) is_kept_[std::exchange(last->second, is_kept_.size())] = false;
        is_kept_.push_back(!decoded.deletes[number]);
      }
    }
  }
}

void Upserts::retract_old(const store::Transaction& transaction, const store::Object& source,
                          store::TableWriter& writer) const {
  if (!truncates_)
    return read_rows_with_keys(transaction, source, last_,
                               [&](const Batch& batch) { writer.apply(0, batch); });
  retract_rows_unless(transaction, source, writer, [&](std::string_view key) {
    return spared_ && spared_(key) && !last_.contains(std::string(key));
  });
}

void Upserts::add_new(store::TableWriter& writer) const {
  std::size_t first = 0;
  for (const Arrival& arrival : arrivals_) {
    for (const auto& rows : arrival.decoded.rows) {
      send_rows_if(
          0, {*rows, insert_weights()}, [&](std::size_t row) { return is_kept_[first + row]; },
          [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); });
      first += rows->size();
    }
  }
}

std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source, const Arrivals& arrivals,
                            const SparedKeys& spared) {
  const store::ObjectPtr before = transaction.get(source);
  const Upserts upserts(*before->definition, arrivals, spared);
  store::TableWriter writer(transaction, source, store::TableWriter::Mode::kChange, true);
  upserts.retract_old(transaction, *before, writer);
  upserts.add_new(writer);
  const store::WriteCounts counts = writer.finish();
  return counts.inserted + counts.deleted;
}

}  // namespace deltaic::streams
