#pragma once

#include "store/rows/scan.hpp"
#include "store/rows/table_writer.hpp"
#include "streams/sources/intake.hpp"
#include "zset/encoding.hpp"

namespace deltaic::streams {

RowEncoder key_encoder(const store::Definition& source);

/// Shows `consume` the stored rows whose keys are those of a map, as retractions.
void read_rows_with_keys(const store::Transaction& transaction, const store::Object& source,
                         const auto& by_key, const std::function<void(const Batch&)>& consume) {
  if (by_key.empty()) return;
  store::Scan scan(transaction, source, store::all_columns(source));
  std::vector<std::string_view> wanted;
  wanted.reserve(by_key.size());
  for (const auto& entry : by_key) wanted.emplace_back(entry.first);
  scan.add_rows_with_keys(wanted);
  RowEncoder keys = key_encoder(*source.definition);
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    keys.encode(rows);
    send_rows_if(
        0, {rows, delete_weights()},
        [&](std::size_t row) { return by_key.contains(std::string(keys.key(row))); },
        [&](Worker, const Batch& batch) { consume(batch); });
  });
}

/// Retracts the stored rows whose encoded keys are not spared.
void retract_rows_unless(const store::Transaction& transaction, const store::Object& source,
                         store::TableWriter& writer, const SparedKeys& is_spared);

/// Takes all effect from a row, which has this number in its arrival and this index in its chunk.
void void_row(const store::Definition& source, connectors::Decoded& decoded, std::size_t number,
              duckdb::DataChunk& chunk, std::size_t index);

/// Applies one round's arrivals to a source that has a key. With `spared`, a truncate is only for the other
/// stored rows. Returns the rows inserted plus deleted.
std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source, const Arrivals& arrivals,
                            const SparedKeys& spared);

}  // namespace deltaic::streams
