#include "streams/sinks/owed_rows.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/passing_rows.hpp"
#include "store/rows/table_scan.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::streams {
namespace {

using ShipmentKind = Shipment::Kind;

/// Sorts by value alone.
constexpr std::array<std::uint32_t, kBatchRows> kByValue{};

bool is_written_alike(const duckdb::LogicalType& before, const duckdb::LogicalType& after) {
  return before == after || (before.IsIntegral() && after.IsIntegral()) ||
         (before.id() == duckdb::LogicalTypeId::ENUM && after == duckdb::LogicalType::VARCHAR);
}

/// Whether one of these columns would now be written in another way than in the layout.
bool is_respelled(const connectors::SinkSettings& settings, const store::Object& input, std::size_t layout,
                  const std::vector<std::size_t>& columns) {
  const Types& before = input.contents.layouts->at(layout).types;
  return std::ranges::any_of(columns, [&](std::size_t column) {
    if (column >= before.size()) return false;
    const duckdb::LogicalType& type = input.definition->columns[column].type;
    // The bytes of a key name its schema.
    const bool is_typed = settings.format == connectors::OutputFormat::kAvro && !settings.key.empty();
    return is_typed ? before[column] != type : !is_written_alike(before[column], type);
  });
}

std::vector<std::size_t> key_of(const connectors::SinkSettings& settings, const store::Object& input) {
  std::vector<std::size_t> key;
  for (const std::string& column : settings.key) key.push_back(input.definition->find_column(column).value());
  return key;
}

std::unique_ptr<duckdb::DataChunk> copy_of(duckdb::DataChunk& rows) {
  auto copy = std::make_unique<duckdb::DataChunk>();
  copy->Initialize(duckdb::Allocator::DefaultAllocator(), rows.GetTypes(), rows.size());
  rows.Copy(*copy);
  return copy;
}

}  // namespace

bool has_let_rows_go(const store::Object& input) {
  const store::Timeline& timeline = input.contents.timeline;
  return timeline.has_dropped_rows ||
         (input.kind().is_append_only() && timeline.latest_expired != store::kNoTime);
}

bool has_gained_values(const store::Object& input, std::size_t layout) {
  const auto added =
      std::span(input.definition->columns).subspan(input.contents.layouts->at(layout).types.size());
  return std::ranges::any_of(added, [](const store::Column& column) { return !column.backfill.empty(); });
}

Shipment next_shipment(const store::Transaction& transaction, const store::Object& sink,
                       std::optional<std::size_t> layout) {
  const auto settings = connectors::SinkSettings::of(*sink.definition);
  const store::Position& cursor = sink.progress.cursors.front().position;
  const store::ObjectPtr input = transaction.get(sink.progress.cursors.front().input);
  Shipment shipment{ShipmentKind::kNetted, input->contents.position, input->contents.layouts->size() - 1};
  const Shipment whole{ShipmentKind::kWhole, shipment.stop, shipment.layout};
  const bool is_first = cursor == store::Position{};
  if (settings.replaces_all || (settings.keeps_a_table() && is_first)) return whole;
  // What leaves an append-only input has only expired.
  const bool only_grows = is_first ? input->kind().is_append_only() : input->has_only_grown_since(cursor);
  const bool has_deletes = !is_first && !only_grows && input->has_deletes_since(cursor);
  const bool can_retract = settings.has_weights || !settings.key.empty();
  if (has_deletes && !can_retract) {
    throw ConflictError(
        "rows have left " + input->name() +
        ", which plain rows cannot say; replace the sink with one that has a key, or weights = true");
  }
  if (only_grows || (!has_deletes && !settings.has_weights)) shipment.kind = ShipmentKind::kNewRows;
  if (is_first || !can_retract || layout.value_or(shipment.layout) == shipment.layout) return shipment;

  const bool has_gained = has_gained_values(*input, *layout);
  const auto matched_by = settings.has_weights ? store::all_columns(*input) : key_of(settings, *input);
  // Rows that are not kept can never be retracted, and could not be written again.
  if (input->contents.timeline.has_dropped_rows) return shipment;
  if (settings.keeps_a_table()) {
    const bool has_other_values =
        has_gained || is_respelled(settings, *input, *layout, store::all_columns(*input));
    return has_other_values && !has_let_rows_go(*input) ? whole : shipment;
  }
  if (is_respelled(settings, *input, *layout, matched_by) || (has_gained && settings.has_weights))
    return {ShipmentKind::kTakeBack, cursor, *layout};
  if (has_gained || is_respelled(settings, *input, *layout, store::all_columns(*input)))
    shipment.kind = ShipmentKind::kAllAgain;
  return shipment;
}

OwedRows::OwedRows(const store::Transaction& transaction, const store::Object& sink, const Shipment& shipment)
    : sink_(sink.id), cursor_(sink.progress.cursors.front()), shipment_(shipment) {
  const auto settings = connectors::SinkSettings::of(*sink.definition);
  const store::Object object = input(transaction);
  has_weights_ = settings.has_weights;
  key_ = key_of(settings, object);
  types_ = object.definition->types();
  unique_ =
      object.definition->has_reliable_key() ? object.definition->primary_key : object.definition->implied_key;
  for (const store::Column& column : object.definition->columns) names_.push_back(column.name);
  if (has_weights_) {
    names_.emplace_back("_weight");
    types_.emplace_back(duckdb::LogicalType::BIGINT);
  }
  if (!key_.empty()) keys_.emplace(transaction, sink, object, key_, shipment);
  if (shipment.kind == ShipmentKind::kWhole) cursor_.position = {};
  if (shipment.goes_by_ids()) return;
  sort_changes(transaction, object);
  fill();
  read(transaction, std::exchange(shipment_.sent, 0), [](duckdb::DataChunk&, bool) {});
}

/// With the columns that it had in the shipment's layout.
store::Object OwedRows::input(const store::Transaction& transaction) const {
  store::Object object = *transaction.get(cursor_.input);
  if (shipment_.layout + 1 == object.contents.layouts->size()) return object;
  const Types& types = object.contents.layouts->at(shipment_.layout).types;
  auto then = std::make_shared<store::Definition>(*object.definition);
  then->columns.resize(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) store::retype(then->columns[i], types[i]);
  object.definition = std::move(then);
  return object;
}

void OwedRows::sort_changes(const store::Transaction& transaction, const store::Object& input) {
  const Types types = input.definition->types();
  const bool takes_back = shipment_.kind == ShipmentKind::kTakeBack;
  if (keys_) parts_.push_back({keys_->gone(), true});
  if (keys_ && takes_back) return;

  store::Scan scan(transaction, input, store::all_columns(input));
  const bool is_netted = shipment_.kind == ShipmentKind::kNetted;
  store::add_changes(scan, transaction, input, is_netted ? cursor_.position : store::Position{},
                     shipment_.stop);
  store::RowSorter net(transaction.blobs(), types);
  scan.run([&](Worker worker, const Batch& batch) {
    net.add(worker, {batch.rows, takes_back ? delete_weights() : batch.weights}, kByValue.data());
  });
  const bool has_one_sign =
      takes_back || cursor_.position == store::Position{} || !input.has_deletes_since(cursor_.position);
  if (!keys_ && has_one_sign) return parts_.push_back({net.finish()});

  store::RowSorter retracted(transaction.blobs(), types);
  store::RowSorter added(transaction.blobs(), types);
  const auto into = [](store::RowSorter& sorter) {
    return [&sorter](Worker worker, const Batch& batch) { sorter.add(worker, batch, kByValue.data()); };
  };
  store::SortedRows changes = net.finish();
  while (const auto batch = changes.next()) {
    const auto is_added = [&](std::size_t row) { return batch->weights[row] > 0; };
    if (!keys_) send_rows_if(0, *batch, std::not_fn(is_added), into(retracted));
    send_rows_if(0, *batch, is_added, into(added));
  }
  if (keys_ && is_netted) keys_->read_remaining_rows(transaction, input, into(added));
  parts_.push_back({retracted.finish()});
  parts_.push_back({added.finish()});
}

/// Leaves some rows ready, or no part.
void OwedRows::fill() {
  while (!ready_ && !parts_.empty()) {
    const std::optional<Batch> batch = parts_.front().rows.next();
    if (!batch) {
      parts_.pop_front();
    } else if (has_weights_) {
      ready_ = copy_of(*with_weights(*batch));
    } else if (!parts_.front().is_of_keys) {
      ready_ = copy_of(batch->rows);
    } else {
      duckdb::DataChunk rows;
      for (const duckdb::LogicalType& type : types_)
        rows.data.emplace_back(duckdb::Value(type), duckdb::count_t(batch->size()));
      for (std::size_t i = 0; i < key_.size(); ++i) rows.data[key_[i]].Reference(batch->rows.data[i]);
      rows.SetCardinalityUnsafe(batch->size());
      ready_ = copy_of(rows);
    }
  }
}

std::uint64_t OwedRows::row_bytes(const store::Transaction& transaction) const {
  const auto measure = [](duckdb::DataChunk& rows) {
    RowEncoder encoder(exact_fields(rows.ColumnCount()));
    encoder.encode(rows);
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) bytes += encoder.row(i).size();
    return 1 + bytes / rows.size();
  };
  if (ready_) return measure(*ready_);
  const store::Object object = input(transaction);
  store::Scan scan(transaction, object, store::all_columns(object));
  scan.add_current_rows(
      {cursor_.position.next_row_id + static_cast<store::RowId>(shipment_.sent), shipment_.stop.next_row_id});
  const auto reader = scan.parts() > 0 ? scan.open(0) : nullptr;
  duckdb::DataChunk* rows = reader ? reader->next() : nullptr;
  return rows != nullptr ? measure(*rows) : 1;
}

std::uint64_t OwedRows::read(const store::Transaction& transaction, std::uint64_t end,
                             const Consume& consume) {
  if (shipment_.goes_by_ids()) return read_new_rows(transaction, end, consume);
  const std::uint64_t start = shipment_.sent;
  for (; shipment_.sent < end && ready_; fill()) {
    transaction.check_interrupt();
    duckdb::DataChunk& ready = *ready_;
    const std::size_t count = std::min<std::uint64_t>(ready.size() - taken_, end - shipment_.sent);
    duckdb::DataChunk rows;
    rows.InitializeEmpty(types_);
    rows.Reference(ready);
    if (count < ready.size()) rows.Slice(taken_, count);
    consume(rows, parts_.front().is_of_keys);
    shipment_.sent += count;
    taken_ += count;
    if (taken_ < ready.size()) continue;
    taken_ = 0;
    ready_.reset();
  }
  return shipment_.sent - start;
}

std::uint64_t OwedRows::read_new_rows(const store::Transaction& transaction, std::uint64_t end,
                                      const Consume& consume) {
  const store::RowId first = cursor_.position.next_row_id;
  end = std::min(end, static_cast<std::uint64_t>(shipment_.stop.next_row_id - first));
  const store::Object object = input(transaction);
  store::Scan scan(transaction, object, store::all_columns(object));
  store::add_rows_at(
      scan, transaction, object, shipment_.stop,
      {first + static_cast<store::RowId>(shipment_.sent), first + static_cast<store::RowId>(end)});
  std::uint64_t count = 0;
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    transaction.check_interrupt();
    count += rows.size();
    consume(has_weights_ ? *with_weights({rows, insert_weights()}) : rows, false);
  });
  shipment_.sent = end;
  return count;
}

bool OwedRows::is_done() const {
  if (!shipment_.goes_by_ids()) return !ready_;
  return std::cmp_greater_equal(shipment_.sent, shipment_.stop.next_row_id - cursor_.position.next_row_id);
}

void OwedRows::finish(store::Transaction& transaction) const {
  if (keys_) keys_->save(transaction, sink_);
  move_cursor(transaction, sink_,
              shipment_.kind == ShipmentKind::kTakeBack ? store::Position{} : shipment_.stop);
}

void move_cursor(store::Transaction& transaction, store::ObjectId sink, const store::Position& to) {
  transaction.edit_progress(sink, [&](store::Progress& progress) { progress.cursors.front().position = to; });
  const store::ObjectPtr input = transaction.get(transaction.get(sink)->progress.cursors.front().input);
  if (!input->kind().keeps_rows()) store::release_rows(transaction, input->id);
}

}  // namespace deltaic::streams
