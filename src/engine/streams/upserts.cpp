#include "engine/streams/upserts.hpp"

#include "store/scan.hpp"

namespace deltaic::engine {

Upserts::Upserts(const store::Definition& source, const Arrivals& arrivals) : arrivals_(arrivals) {
  for (const std::size_t column : source.primary_key) fields_.push_back(Field::key(column));
  RowEncoder keys = encoder();
  for (const Arrival& arrival : arrivals) {
    auto deletes = arrival.decoded.deletes.begin();
    for (const auto& rows : arrival.decoded.rows) {
      keys.encode(*rows);
      for (std::size_t row = 0; row < rows->size(); ++row) {
        const auto [last, is_new] = last_.try_emplace(std::string(keys.key(row)), is_kept_.size());
        if (!is_new) is_kept_[std::exchange(last->second, is_kept_.size())] = false;
        is_kept_.push_back(!*deletes++);
      }
    }
  }
}

void Upserts::retract_old(const store::Transaction& transaction, const store::Object& source,
                          store::TableWriter& writer) const {
  if (last_.empty()) return;
  store::Scan scan(transaction.storage(), source, store::all_columns(source));
  if (scan.can_look_up_keys()) {
    std::vector<std::string> wanted;
    for (const auto& [key, row] : last_) wanted.push_back(key);
    scan.add_rows_with_keys(wanted);
  } else {
    scan.add_current_rows();
  }
  RowEncoder keys = encoder();
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    keys.encode(rows);
    send_rows_if(
        0, {rows, delete_weights()},
        [&](std::size_t row) { return last_.contains(std::string(keys.key(row))); },
        [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); });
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

std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source,
                            const Arrivals& arrivals) {
  const store::ObjectPtr before = transaction.get(source);
  const Upserts upserts(*before->definition, arrivals);
  store::TableWriter writer(transaction, source, store::TableWriter::Mode::kChange, true);
  upserts.retract_old(transaction, *before, writer);
  upserts.add_new(writer);
  const store::WriteCounts counts = writer.finish();
  return counts.inserted + counts.deleted;
}

}  // namespace deltaic::engine
