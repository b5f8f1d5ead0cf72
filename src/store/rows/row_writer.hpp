#pragma once

#include <mutex>
#include "store/rows/dead_rows.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/piece_writer.hpp"
#include "store/rows/shards.hpp"
#include "store/rows/table_writer.hpp"

namespace deltaic::store {

/// One statement's change to an object, as rows to insert and ids to delete. This is where keys, `NOT NULL`
/// and `append_only` are enforced. Nothing shows before `finish`.
class RowWriter {
 public:
  /// What an inserted row means that is identical to another one with its key.
  enum class Repeats : std::uint8_t { kConflict, kSkip };

  /// If it `finds_rows`, the object gets an index for that even if it has no key.
  RowWriter(Transaction& transaction, ObjectId object, bool finds_rows = false);

  /// Workers may call these at once. `erase` takes live rows, each just once; those of a split object by
  /// their `ShardRowId`s.
  void insert(Worker worker, duckdb::DataChunk& rows);
  void erase(std::span<const RowId> ids);

  /// For producers that take turns, as in `PieceWriter`.
  void insert(PieceWriter::Buffer& buffer, duckdb::DataChunk& rows);
  PieceWriter& pieces() { return inserted_; }

  /// Lets rows leave a table that is append-only, and leave no history.
  void allow_expiry() { expires_ = true; }

  /// Call when no worker is running.
  WriteCounts finish(Repeats repeats = Repeats::kConflict);

  /// As it was before this change.
  const Object& object() const { return *object_; }

 private:
  void admit(const duckdb::DataChunk& rows);
  void advance_time(Timeline& timeline, RowId end_id) const;

  Transaction& transaction_;
  ObjectPtr object_;
  PieceWriter inserted_;
  /// For a split object: takes the rows in its place.
  std::unique_ptr<SplitWriter> shards_;
  std::mutex mutex_;
  RowIdSet deleted_;
  const LatestTime no_times_{object_->kind().timing()};
  LatestTime times_ = no_times_;
  bool expires_ = false;
};

/// Adds a change to the object's changelog, and has `edit` make its rows fit.
void record_change(Transaction& transaction, const Object& object, Change change,
                   const std::function<void(Contents&)>& edit);

}  // namespace deltaic::store
