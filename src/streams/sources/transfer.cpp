#include "streams/sources/transfer.hpp"

#include <sstream>

#include "base/hash.hpp"
#include "base/sizes.hpp"
#include "base/varint.hpp"
#include "sql/definitions.hpp"
#include "sql/statement.hpp"
#include "store/catalog/column_types.hpp"
#include "store/catalog/storage.hpp"
#include "store/files/record.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::streams {
namespace {

constexpr std::uint64_t kProtocol = 1;
enum MessageKind : std::uint8_t { kHeadMessage, kRowsMessage, kEndMessage };

struct TransferCursor {
  std::uint64_t origin = 0;
  std::uint64_t shape = 0;
  store::Position position;
  /// Zero if that change is no longer kept.
  std::uint64_t changed_at = 0;

  static TransferCursor parse(const std::string& text) {
    TransferCursor cursor;
    char dot = 0;
    std::istringstream(text) >> cursor.origin >> dot >> cursor.shape >> dot >> cursor.position.changed_rows >>
        dot >> cursor.position.next_row_id >> dot >> cursor.changed_at;
    return cursor;
  }
  std::string to_string() const {
    return duckdb::StringUtil::Format("%llu.%llu.%llu.%lld.%llu", origin, shape, position.changed_rows,
                                      position.next_row_id, changed_at);
  }
};

std::optional<store::Change> change_before(const store::Transaction& transaction, const store::Object& table,
                                           const store::Position& position) {
  std::optional<store::Change> found;
  if (position.changed_rows <= table.contents.history_start.changed_rows) return found;
  transaction.storage().journal().visit_changes_backwards(table.id, table.contents.history_start.changed_rows,
                                                          position.changed_rows,
                                                          [&](const store::Change& change) {
                                                            found = change;
                                                            return false;
                                                          });
  return found;
}

void write_shape(const store::Definition& table, store::RecordWriter& out) {
  out.number(table.kind.is_append_only() ? 1 : 0);
  out.list(table.columns, [](store::RecordWriter& item, const store::Column& column) {
    item.bytes(column.name);
    item.bytes(store::serialize_type(column.type));
  });
  out.list(table.has_reliable_key() ? table.primary_key : std::vector<std::size_t>(),
           [](store::RecordWriter& item, std::size_t column) { item.number(column); });
}

std::uint64_t hash_of_shape(const store::Definition& table, const store::Timeline& timeline) {
  store::RecordWriter shape;
  write_shape(table, shape);
  // Rows that expire leave no history. The mirror of an append-only table keeps them.
  if (!table.kind.is_append_only()) shape.number(static_cast<std::uint64_t>(timeline.latest_expired));
  return hash64(shape.finish());
}

TransferCursor cursor_at_end(const store::Transaction& transaction, const store::Object& table) {
  const auto last = change_before(transaction, table, table.contents.position);
  return {hash64(transaction.storage().catalog()->identity() + std::to_string(table.id)),
          hash_of_shape(*table.definition, table.contents.timeline), table.contents.position,
          last ? last->microseconds_since_epoch : 0};
}

std::uint64_t ids_since(const store::Object& table, const store::Position& position) {
  return static_cast<std::uint64_t>(table.contents.position.next_row_id - position.next_row_id);
}

/// Whether an append-only table has only gained rows and columns, and wider types. `append_only` may have
/// been off for a while.
bool has_only_grown(const store::Object& table, const TransferCursor& from) {
  const store::Contents& contents = table.contents;
  if (!table.has_only_grown_since(from.position)) return false;
  if (hash_of_shape(*table.definition, contents.timeline) == from.shape) return true;
  return std::ranges::any_of(*contents.layouts, [&](const store::Layout& then) {
    const Types& layout = then.types;
    store::Definition earlier = *table.definition;
    earlier.columns.resize(layout.size());
    for (std::size_t i = 0; i < layout.size(); ++i) earlier.columns[i].type = layout[i];
    return hash_of_shape(earlier, contents.timeline) == from.shape;
  });
}

TransferHead::Sort sort_of_transfer(const store::Transaction& transaction, const store::Object& table,
                                    const TransferCursor& from, const TransferCursor& to) {
  using Sort = TransferHead::Sort;
  if (from.origin == 0) return Sort::kWhole;
  if (from.origin != to.origin || from.position.changed_rows > to.position.changed_rows)
    return Sort::kAnother;
  const auto last = change_before(transaction, table, from.position);
  if (last && (last->end != from.position ||
               (from.changed_at != 0 && last->microseconds_since_epoch != from.changed_at)))
    return Sort::kAnother;
  // New rows are found by their ids, so an append-only table needs no history.
  const bool can_go_on = table.kind().is_append_only()
                             ? has_only_grown(table, from)
                             : from.shape == to.shape && table.has_history_since(from.position);
  return can_go_on ? Sort::kChanges : Sort::kWhole;
}

class RowSender {
 public:
  RowSender(const store::Object& table, const connectors::ByteConsumer& send)
      : columns_(table.definition->columns.size()), send_(send) {}

  /// Workers may call at once. The weights of a scan's batch are all +1 or all -1.
  void add(Worker worker, const Batch& batch) {
    RowEncoder& encoder = encoders_.get(worker, exact_fields(columns_));
    encoder.encode(batch.rows);
    for (std::size_t next = 0; next < batch.size();) {
      std::vector<std::string_view> rows;
      for (std::size_t bytes = 0; next < batch.size() && bytes < sizes().message_bytes; ++next)
        bytes += rows.emplace_back(encoder.row(next)).size();
      store::RecordWriter out;
      out.number(kRowsMessage);
      out.number(batch.weights[0] < 0 ? 1 : 0);
      out.number(rows.size());
      for (const std::string_view row : rows) out.bytes(row);
      const std::string frame = connectors::to_frame(out.finish());
      const std::scoped_lock lock(mutex_);
      send_(frame);
    }
  }

 private:
  std::size_t columns_;
  const connectors::ByteConsumer& send_;
  PerWorker<RowEncoder> encoders_;
  std::mutex mutex_;
};

TransferHead read_transfer_head(store::RecordReader& in) {
  if (const std::uint64_t protocol = in.number(); protocol != kProtocol)
    throw InputError("the other store speaks protocol " + std::to_string(protocol) +
                     ", and this release only " + std::to_string(kProtocol) + "; upgrade Deltaic");
  TransferHead head{static_cast<TransferHead::Sort>(in.number()), in.text(), in.flag()};
  head.columns = in.list([](store::RecordReader& item) {
    return store::Column{item.text(), store::deserialize_type(item.bytes())};
  });
  head.key = in.list([](store::RecordReader& item) -> std::size_t { return item.number(); });
  head.backfills = in.list([](store::RecordReader& item) { return item.text(); });
  head.expired_by = in.optional_number();
  head.latest_expired = unzigzag(in.number());
  if (head.columns.empty() || head.expired_by >= head.columns.size() ||
      head.backfills.size() != head.columns.size() ||
      std::ranges::any_of(head.key, [&](std::size_t column) { return column >= head.columns.size(); }))
    throw InputError("the head of the transfer is malformed");
  return head;
}

}  // namespace

store::ObjectPtr shared_table(const store::Transaction& transaction, const std::string& name) {
  store::ObjectPtr table = sql::require_rows(transaction, sql::parse_name(name));
  if (!table->kind().keeps_rows())
    throw QueryError(table->name() + " does not keep its rows, so it cannot be mirrored");
  return table;
}

void send_transfer(const store::Transaction& transaction, const store::Object& table,
                   const std::optional<std::string>& cursor, const connectors::ByteConsumer& send) {
  const TransferCursor from = TransferCursor::parse(cursor.value_or(""));
  const TransferCursor to = cursor_at_end(transaction, table);
  const TransferHead::Sort sort = sort_of_transfer(transaction, table, from, to);
  const bool is_whole = sort != TransferHead::Sort::kChanges;
  store::RecordWriter head;
  for (const std::uint64_t number :
       {std::uint64_t{kHeadMessage}, kProtocol, static_cast<std::uint64_t>(sort)})
    head.number(number);
  head.bytes(!is_whole && from.position == to.position && from.shape == to.shape ? *cursor : to.to_string());
  write_shape(*table.definition, head);
  head.list(table.definition->columns,
            [](store::RecordWriter& item, const store::Column& column) { item.bytes(column.backfill); });
  const auto time = store::time_column(*table.definition);
  const store::Time expired = table.contents.timeline.latest_expired;
  const bool has_expired = time && table.kind().is_append_only() && expired != store::kNoTime;
  head.optional_number(has_expired ? time : std::nullopt);
  head.number(zigzag(expired));
  send(connectors::to_frame(head.finish()));

  RowSender sender(table, send);
  std::uint64_t missed = 0;
  if (cursor && (is_whole || table.kind().is_append_only())) {
    store::Scan scan(transaction, table, store::all_columns(table));
    scan.add_current_rows({.first = is_whole ? 0 : from.position.next_row_id});
    std::uint64_t sent = 0;
    scan.read_in_order([&](duckdb::DataChunk& rows) {
      sent += rows.size();
      sender.add(0, {rows, insert_weights()});
    });
    // With a key, an id may also be that of a repeat that was skipped.
    if (!is_whole && table.definition->primary_key.empty()) missed = ids_since(table, from.position) - sent;
  } else if (cursor) {
    store::scan_changes(transaction, transaction.get(table.id), from.position, store::all_columns(table),
                        [&](Worker worker, const Batch& batch) { sender.add(worker, batch); });
  }
  store::RecordWriter end;
  end.number(kEndMessage);
  end.number(missed);
  send(connectors::to_frame(end.finish()));
}

TransferReader::TransferReader(std::function<void(const TransferHead&)> on_head,
                               std::function<void(const Batch&)> on_rows)
    : on_head_(std::move(on_head)),
      on_rows_(std::move(on_rows)),
      frames_([this](std::string_view message) { take_message(message); }) {}

void TransferReader::take_message(std::string_view message) {
  const std::string padded = std::string(message).append(kDecodePadding, '\0');
  store::RecordReader in(std::string_view(padded).substr(0, message.size()));
  const std::uint64_t kind = in.number();
  if (is_complete_ || kind > kEndMessage || (kind == kHeadMessage) != types_.empty())
    throw InputError("the transfer is out of order");
  is_complete_ = kind == kEndMessage;
  if (is_complete_) missed_rows_ = in.number();
  if (kind == kHeadMessage) {
    const TransferHead head = read_transfer_head(in);
    for (const store::Column& column : head.columns) types_.push_back(column.type);
    on_head_(head);
  }
  if (kind != kRowsMessage) return;
  const bool retracts = in.flag();
  const std::uint64_t count = in.number();
  if (count == 0 || count > kBatchRows) throw InputError("a batch of the transfer is malformed");
  std::vector<const char*> positions;
  for (std::size_t i = 0; i < count; ++i) positions.push_back(in.bytes().data());
  duckdb::DataChunk rows;
  rows.Initialize(duckdb::Allocator::DefaultAllocator(), types_);
  for (duckdb::Vector& column : rows.data) decode_column(positions.data(), count, column);
  rows.SetChildCardinality(count);
  on_rows_({rows, retracts ? delete_weights() : insert_weights()});
}

}  // namespace deltaic::streams
