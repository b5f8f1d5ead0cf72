// The rows of a store with shards. The head keeps each object's definition. A split object has its rows on
// the shards, and the head only their counts and the outline of their changelog. Scans and writers at the
// head reach those through `Shards`.
#pragma once

#include "store/rows/piece_format.hpp"
#include "store/rows/table_writer.hpp"

namespace deltaic::store {

/// Some rows of one shard, by its own ids and positions.
struct ShardRows {
  std::size_t shard = 0;
  RowIdRange ids;
  /// In place of its current rows: those that it deleted between these two.
  std::optional<std::pair<Position, Position>> deleted;
};

/// What `rowid` shows of a split object's row: its id on its shard times the number of shards, plus the
/// shard.
using ShardRowId = RowId;

/// One statement's change to a split object. Workers may call all but `finish` at once.
class SplitWriter {
 public:
  virtual ~SplitWriter() = default;

  virtual void add(const Batch& batch) = 0;
  virtual void erase(std::span<const ShardRowId> ids) = 0;
  virtual WriteCounts finish(bool skips_repeats) = 0;
};

/// Safe from any thread. Each call sees the shards as they are in the head's transaction.
class Shards {
 public:
  virtual ~Shards() = default;

  /// Gives the shards the definitions, and the rows of copied tables, that have changed since they last got
  /// them. A job that writes does so first, and so does the end of a statement; one that reads relies on it.
  virtual void catch_up(Transaction& transaction) = 0;
  /// Has every shard keep its state for as long as the transaction lasts. Otherwise it does so only from its
  /// first job on, by when another process may have written too much.
  virtual void hold(const Transaction& transaction) = 0;

  virtual std::unique_ptr<RowReader> read(const Transaction& transaction, const Object& object,
                                          std::span<const std::size_t> columns, const ShardRows& rows) = 0;
  /// At most `kBatchRows` live rows, in this order, with all columns and then those ids.
  virtual std::unique_ptr<duckdb::DataChunk> fetch(const Transaction& transaction, const Object& object,
                                                   std::span<const ShardRowId> ids) = 0;
  /// Without a mode it is as a `RowWriter`.
  virtual std::unique_ptr<SplitWriter> write(Transaction& transaction, ObjectId object,
                                             std::optional<TableWriter::Mode> mode) = 0;

  /// For the planner. These two ask only the shard with the most rows.
  virtual std::unique_ptr<RowReader> sample(const Transaction& transaction, const Object& object,
                                            std::span<const std::size_t> columns) = 0;
  virtual double distinct_values(const Transaction& transaction, const Object& object,
                                 std::size_t column) = 0;
};

/// Whether every shard holds all of its rows, as the head does.
bool is_copied(const Definition& definition);

/// The places that the columns of its shard key have now.
std::vector<std::size_t> shard_key_of(const Object& object);

/// Whether a column can get this type without any row belonging on another shard.
bool rows_stay_with(const Object& object, std::size_t column, const duckdb::LogicalType& type);

/// Call before reading a split object whose columns the running statement has changed.
void tell_shards(Transaction& transaction);

/// Throws a `QueryError` unless one shard alone can keep each of its rules. `before` is null for a new
/// object.
void check_shard_key(const Object* before, const Object& object);

/// Moves the watermark of a split table after a change. The rows of one change have no order, so they cannot
/// make each other late.
void pass_time(Transaction& transaction, const Object& before, Time watermark, std::uint64_t rows_ahead);

}  // namespace deltaic::store
