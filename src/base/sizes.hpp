// The sizes at which work is cut into parts, or takes another path. None changes a result, so tests make them
// tiny, and cross them all with a few rows.
#pragma once

#include <cstdint>

namespace deltaic {

struct Sizes {
  /// So that a sink's delivery ends well within a Kafka transaction's timeout.
  std::uint64_t delivery_rows = 500'000;
  std::uint64_t delivery_bytes = 64 << 20;
  /// A block of a source stays in a core's cache from its read to its rows.
  std::uint64_t block_bytes = 512 << 10;
  /// These bound the memory of a source's round, and how much a crash undoes.
  std::uint64_t round_bytes = 48 << 20;
  std::uint64_t round_values = 4'000'000;
  /// Of one message to a mirror.
  std::uint64_t message_bytes = 4 << 20;

  /// Up to here, writing rows into the catalog is cheaper than making and syncing a file.
  std::uint64_t inline_rows = 4096;
  std::uint64_t inline_bytes = 512 << 10;
  /// The most rows in one piece, give or take a batch.
  std::uint64_t piece_rows = 256 << 10;
  /// Small segments are folded once there are this many. A file has a fixed cost, so a result that is a small
  /// file waits for four times as many.
  std::uint64_t segments_folded = 16;
  /// Fewer dead rows than this are not worth the rewrite of a segment.
  std::uint64_t few_dead_rows = 2048;

  /// The ids that one change deleted are in its own record up to this size, and otherwise in blobs.
  std::uint64_t listed_id_bytes = 256;
  /// The most ids that are sorted for an index at once, and the most that one thread does by itself.
  std::uint64_t sorted_ids = 32 << 20;
  std::uint64_t bundled_ids = 28 << 10;
  /// Past this size of a run, a file and its sync cost less than writing the bytes twice through SQLite's
  /// log.
  std::uint64_t inline_run_bytes = 256 << 10;
  /// A commit merges this much itself. The result of a larger merge is a file, whose sync would double the
  /// cost of a small commit.
  std::uint64_t bytes_merged_in_commit = 256 << 10;
  /// Removing a file takes time in proportion to its size, so more than this goes on a thread of its own.
  std::uint64_t bytes_removed_in_commit = 4 << 20;

  /// One row in so many shows where a table's values lie. A table of fewer rows than its square is not
  /// sampled.
  std::uint64_t sampled_rows = 256;

  /// A shorter stretch of a sliding window is not cut into slices.
  std::uint64_t slice_rows = 4096;
  /// The slices that DuckDB evaluates in one query have about this many rows.
  std::uint64_t window_query_rows = 1 << 19;
  /// The groups of a holistic aggregate are finished once they have this many rows between them.
  std::uint64_t open_group_rows = 1 << 18;
};

/// The usual sizes or, if `$DELTAIC_TINY_SIZES` holds a seed, tiny ones that it picks. They stay the same for
/// the life of the process, and a store that was written with any can be used with any other.
const Sizes& sizes();

}  // namespace deltaic
