#include "streams/sinks/sink_keys.hpp"

#include "base/hash.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::streams {
namespace {

bool is_unique(const store::Definition& input, const std::vector<std::size_t>& key) {
  return input.has_reliable_key() && std::ranges::all_of(input.primary_key, [&](std::size_t column) {
           return std::ranges::count(key, column) > 0;
         });
}

std::string key_as_text(const Entry& key, const Types& types) {
  std::string text;
  const char* position = key.bytes.data();
  for (const duckdb::LogicalType& type : types) {
    duckdb::Vector value(type, 1);
    decode_column(&position, 1, value);
    duckdb::FlatVector::SetSize(value, 1);
    text += (text.empty() ? "" : ", ") + value.GetValue(0).ToSQLString();
  }
  return text;
}

}  // namespace

SinkKeys::SinkKeys(const store::Transaction& transaction, const store::Object& sink,
                   const store::Object& input, std::vector<std::size_t> key, const Shipment& shipment)
    : key_(std::move(key)), stop_(shipment.stop) {
  std::string types;
  for (const std::size_t column : key_)
    types += store::serialize_type(types_.emplace_back(input.definition->columns[column].type));
  const store::Position& cursor = sink.progress.cursors.front().position;
  const bool takes_back = shipment.kind == Shipment::Kind::kTakeBack;
  const bool only_grows =
      cursor == store::Position{} ? input.kind().is_append_only() : input.has_only_grown_since(cursor);
  const bool needs_counts = !takes_back && !only_grows && !is_unique(*input.definition, key_);
  if (shipment.kind == Shipment::Kind::kNewRows && !needs_counts) return;

  const Index change = count_keys(transaction, input, takes_back ? store::Position{} : cursor);
  if (needs_counts) {
    fingerprint_ = hash64(types) | 1;
    if (sink.progress.fingerprint == fingerprint_) {
      counts_.emplace(sink.progress.indexes.front()).add(change);
      change_ = change;
    } else {
      counts_ = cursor == store::Position{} ? change : count_keys(transaction, input, {});
    }
  }
  Sorter gone(transaction.blobs());
  Sorter thinned(transaction.blobs());
  Cursor counts(counts_.value_or(Index{}));
  Cursor changed(change);
  for (changed.seek(0); changed.valid(); changed.next()) {
    const Entry& entry = changed.entry();
    const Weight rows = counts.weight_of(entry.hash, entry.bytes);
    if (rows > 1 && repeated_.empty()) repeated_ = key_as_text(entry, types_);
    if (entry.weight > 0 && !takes_back) continue;
    rows > 0 ? thinned.add(0, {entry.hash, entry.bytes, 1}) : gone.add(0, {0, entry.bytes, 1});
  }
  gone_ = gone.finish();
  thinned_ = thinned.finish();
}

/// By how many rows each key changes from there to the shipment's end.
Index SinkKeys::count_keys(const store::Transaction& transaction, const store::Object& input,
                           const store::Position& from) const {
  store::Scan scan(transaction, input, key_);
  store::add_changes(scan, transaction, input, from, stop_);
  Sorter counts(transaction.blobs());
  PerWorker<RowEncoder> encoders;
  scan.run([&](Worker worker, const Batch& batch) {
    RowEncoder& encoder = encoders.get(worker, exact_fields(key_.size()));
    encoder.encode(batch.rows);
    for (std::size_t i = 0; i < batch.size(); ++i)
      counts.add(worker, {hash32(encoder.row(i)), encoder.row(i), batch.weights[i]});
  });
  return counts.finish();
}

void SinkKeys::read_remaining_rows(const store::Transaction& transaction, const store::Object& input,
                                   const Consumer& consume) const {
  if (thinned_.stored_entries() == 0) return;
  store::Scan scan(transaction, input, store::all_columns(input));
  store::add_rows_at(scan, transaction, input, stop_);
  RowEncoder encoder(exact_fields(key_.size()));
  Cursor thinned(thinned_);
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    duckdb::DataChunk keys;
    for (const std::size_t column : key_) keys.data.push_back(duckdb::Vector::Ref(rows.data[column]));
    keys.SetCardinalityUnsafe(rows.size());
    encoder.encode(keys);
    const auto is_thinned = [&](std::size_t row) {
      return thinned.weight_of(hash32(encoder.row(row)), encoder.row(row)) > 0;
    };
    send_rows_if(0, {rows, insert_weights()}, is_thinned, consume);
  });
}

void SinkKeys::save(store::Transaction& transaction, store::ObjectId sink) const {
  transaction.edit_progress(sink, [&](store::Progress& progress) {
    progress.fingerprint = fingerprint_;
    // The commits in between may have merged the stored runs.
    if (change_) return progress.indexes.front().add(*change_);
    progress.indexes.assign(counts_ ? 1 : 0, counts_.value_or(Index{}));
  });
}

}  // namespace deltaic::streams
