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

/// The last word on each key among the rows of a source that has a key.
class Upserts {
 public:
  /// The arrivals must outlive it. With `spared`, a truncate is only for the other stored rows.
  Upserts(const store::Definition& source, const Arrivals& arrivals, SparedKeys spared = {});

  /// Retracts the stored rows that have any of the keys, or after a truncate all of them.
  void retract_old(const store::Transaction& transaction, const store::Object& source,
                   store::TableWriter& writer) const;
  /// Adds the last row of each key, unless that deletes it.
  void add_new(store::TableWriter& writer) const;

 private:
  const Arrivals& arrivals_;
  SparedKeys spared_;
  bool truncates_ = false;
  /// By key: the number of its last row.
  std::unordered_map<std::string, std::size_t> last_;
  std::vector<bool> is_kept_;
};

/// Applies one round's arrivals to a source that has a key. Returns the rows inserted plus deleted.
std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source, const Arrivals& arrivals,
                            const SparedKeys& spared);

}  // namespace deltaic::streams
