// The rows that a sink has yet to write.
#pragma once

#include <deque>

#include "connectors/contract/output.hpp"
#include "store/rows/sorted_rows.hpp"
#include "streams/sinks/sink_keys.hpp"
#include "streams/sinks/sink_state.hpp"

namespace deltaic::streams {

/// The next shipment, which ends at the input's present state unless it takes rows back. `layout` is that in
/// which the sink has written so far. A `ConflictError` if its kind of rows cannot say what has happened.
Shipment next_shipment(const store::Transaction& transaction, const store::Object& sink,
                       std::optional<std::size_t> layout);

/// Whether it has let rows go, which a copy may still have.
bool has_let_rows_go(const store::Object& input);

/// Whether rows that were written in an earlier layout now have a value in a column that they lacked.
bool has_gained_values(const store::Object& input, std::size_t layout);

/// The rows of one shipment, from where it has come to. It lasts from one transaction to the next.
class OwedRows {
 public:
  using Consume = std::function<void(duckdb::DataChunk&, bool deletes)>;

  OwedRows(const store::Transaction& transaction, const store::Object& sink, const Shipment& shipment);

  /// With `_weight`, if it has one.
  const std::vector<std::string>& names() const { return names_; }
  const Types& types() const { return types_; }
  connectors::Output::Columns columns() const {
    return {names_, types_, key_, unique_, shipment_.kind == Shipment::Kind::kWhole};
  }
  const Shipment& shipment() const { return shipment_; }
  /// A guess at the size of a row.
  std::uint64_t row_bytes(const store::Transaction& transaction) const;
  /// One of the values that several rows have for the key, or empty.
  std::string repeated_key() const { return keys_ ? keys_->repeated() : ""; }

  /// Gives the rows until the shipment's `sent` is `end`, and returns how many. Retractions come first. Those
  /// of a sink with a key are the keys that are gone, with NULL in the other columns.
  std::uint64_t read(const store::Transaction& transaction, std::uint64_t end, const Consume& consume);
  bool is_done() const;
  /// Once it is done: moves the sink's cursor.
  void finish(store::Transaction& transaction) const;

 private:
  /// Sorted rows of one sign, of all columns or of the key's.
  struct Part {
    store::SortedRows rows;
    bool is_of_keys = false;
  };

  store::Object input(const store::Transaction& transaction) const;
  void sort_changes(const store::Transaction& transaction, const store::Object& input);
  std::uint64_t read_new_rows(const store::Transaction& transaction, std::uint64_t end,
                              const Consume& consume);
  void fill();

  store::ObjectId sink_;
  store::InputCursor cursor_;
  Shipment shipment_;
  bool has_weights_;
  std::vector<std::string> names_;
  Types types_;
  std::vector<std::size_t> key_;
  std::vector<std::size_t> unique_;
  std::optional<SinkKeys> keys_;
  std::deque<Part> parts_;
  /// The next rows of the first part, as they are written, and how many of them have been.
  std::unique_ptr<duckdb::DataChunk> ready_;
  std::size_t taken_ = 0;
};

/// Also lets an input that does not keep its rows drop them.
void move_cursor(store::Transaction& transaction, store::ObjectId sink, const store::Position& to);

}  // namespace deltaic::streams
