// What one store sends to a mirror of one of its tables: frames (connectors/stores/frames.hpp) of records
// (store/files/record.hpp), each of which starts with its kind.
//
//   head   the protocol's number, the sort of transfer, the next cursor, append_only, the columns, the key,
//          what each column holds in rows older than it, and how far an append-only table has expired
//   rows   whether they are retracted; a list of rows in the row encoding
//   end    how many new rows expired before they could be sent; without it, nothing counts
//
// A cursor is text that only the sender reads. It names the store and the table, its shape, a place in its
// changelog, and the time of the change before that place, which tells a restored copy that has gone another
// way.
#pragma once

#include "connectors/stores/frames.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::streams {

struct TransferHead {
  /// These numbers are sent.
  enum class Sort : std::uint8_t {
    kChanges,
    /// All rows: on a first read, past retention, or after the columns of a table with deletes changed.
    kWhole,
    /// All rows, of a table that is not the one that the cursor came from.
    kAnother,
  };

  Sort sort = Sort::kChanges;
  std::string cursor;
  bool append_only = false;
  std::vector<store::Column> columns;
  std::vector<std::size_t> key;
  /// See `store::Column::backfill`.
  std::vector<std::string> backfills;
  /// If rows have expired from an append-only table: its time column, and the time of the latest of them.
  std::optional<std::size_t> expired_by;
  store::Time latest_expired = store::kNoTime;
};

/// The table or view, or a `QueryError` if there is none that can be mirrored.
store::ObjectPtr shared_table(const store::Transaction& transaction, const std::string& name);

/// Sends what has changed since `cursor`, which is empty at first. Without a cursor at all it sends only the
/// head. `send` is called by one thread at a time.
void send_transfer(const store::Transaction& transaction, const store::Object& table,
                   const std::optional<std::string>& cursor, const connectors::ByteConsumer& send);

/// Takes a transfer apart as its bytes come. Anything wrong with them is an `InputError`.
class TransferReader {
 public:
  TransferReader(std::function<void(const TransferHead&)> on_head, std::function<void(const Batch&)> on_rows);

  void add(std::string_view bytes) { frames_.add(bytes); }
  bool is_complete() const { return is_complete_; }
  /// Rows that came to an append-only table after the cursor, and have already expired.
  std::uint64_t missed_rows() const { return missed_rows_; }

 private:
  void take_message(std::string_view message);

  std::function<void(const TransferHead&)> on_head_;
  std::function<void(const Batch&)> on_rows_;
  connectors::FrameReader frames_;
  Types types_;
  bool is_complete_ = false;
  std::uint64_t missed_rows_ = 0;
};

}  // namespace deltaic::streams
