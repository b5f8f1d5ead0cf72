#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::streams {

/// What takes a sink's copy from its cursor to one later state of its input. It is sent in as many deliveries
/// as it needs, and gives the same rows in the same order however the input changes meanwhile.
struct Shipment {
  /// These numbers are stored.
  enum class Kind : std::uint8_t {
    /// The rows with new ids, in their order.
    kNewRows,
    /// The net change.
    kNetted,
    /// Retracts all that was written, in the columns of then, after those have changed.
    kTakeBack,
    /// For a sink with a key: the keys that are gone, and then every row, after the other columns have
    /// changed.
    kAllAgain,
    /// Every row, in the order of the ids, for an output that can replace all it has.
    kWhole,
  };

  Kind kind = Kind::kNewRows;
  store::Position stop;
  /// Of the input, as in `store::Contents::layouts`.
  std::size_t layout = 0;
  /// How much of it has arrived: ids if it goes by those, and otherwise rows.
  std::uint64_t sent = 0;

  bool goes_by_ids() const { return kind == Kind::kNewRows || kind == Kind::kWhole; }
};

/// What a sink keeps in `Progress::bookmark`.
struct SinkState {
  /// That of its output.
  std::string bookmark;
  bool has_started = false;
  /// The one that is under way.
  std::optional<Shipment> shipment;
  /// Of the delivery that was begun: what `sent` will be once it has arrived.
  std::optional<std::uint64_t> begun;
  /// That of the rows up to the cursor.
  std::optional<std::size_t> layout;
  /// How many rows have arrived, or in an output that is replaced whole, how many it has.
  std::uint64_t rows_written = 0;

  static SinkState of(const store::Transaction& transaction, const store::Object& sink);
  void save(store::Transaction& transaction, store::ObjectId sink) const;
};

/// Whether any row may have reached the sink's output and still counts there.
bool has_written(const store::Object& sink, const SinkState& state);

}  // namespace deltaic::streams
