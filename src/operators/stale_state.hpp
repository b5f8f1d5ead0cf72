// Drops the state of a continuous table that can no longer affect a result.
#pragma once

#include "operators/layout.hpp"

namespace deltaic::operators {

/// The encoding of a time as a value of this type, rounded down.
std::string encoded_time(store::Time time, const duckdb::LogicalType& type);
/// The time that an entry starts with. `kNoTime` for NULL and infinity.
store::Time decoded_time(std::string_view entry, const duckdb::LogicalType& type);

/// Tells which entries of one index are stale.
struct Staleness {
  Slot slot = 0;
  /// The entries start with this layout's parts, up to `time_part`.
  Layout layout;
  std::size_t time_part = 0;
  /// How long after that time the stream rows behind an entry can be.
  store::Time lookahead = 0;
  /// The newest stale entry of each key stays, since an ASOF join still matches it.
  bool keeps_newest = false;

  /// Drops the entries that stand only for stream rows before `horizon`. It does so when all runs are due to
  /// be merged anyway, so each entry is looked at a few times in all. Dropping from some runs alone would
  /// leave retractions without their rows.
  void sweep(Index& index, store::Time horizon, BlobSpace& blobs) const;
};

}  // namespace deltaic::operators
