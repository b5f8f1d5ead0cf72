#pragma once

#include <mutex>

#include "store/rows/dead_rows.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/locator.hpp"
#include "store/rows/piece_writer.hpp"
#include "store/rows/table_writer.hpp"

namespace deltaic::store {

/// One statement's change to an object, as rows to insert and rows to delete by id. This is where the key,
/// `NOT NULL` and `append_only` are enforced. Nothing shows before `finish`.
class RowWriter {
 public:
  /// What an inserted row means that is identical to another one with its key.
  enum class Repeats : std::uint8_t { kConflict, kSkip };

  /// With `keep_locator` the object gets a locator even if it has no key.
  RowWriter(Transaction& transaction, ObjectId object, bool keep_locator = false);

  /// Workers may call these at once. `erase` takes live rows with their ids as a last column, each just once.
  void insert(Worker worker, duckdb::DataChunk& rows);
  void erase(Worker worker, duckdb::DataChunk& rows);
  /// Lets rows leave a table that is append-only.
  void allow_expiry() { expires_ = true; }

  /// Call when no worker is running.
  WriteCounts finish(Repeats repeats = Repeats::kConflict);

  const Object& object() const { return *object_; }
  const RowFormat& format() const { return format_; }
  /// As it was before this change.
  const std::optional<Index>& locator() const { return locator_; }

 private:
  void check_not_null(const duckdb::DataChunk& rows) const;

  Transaction& transaction_;
  ObjectPtr object_;
  RowFormat format_;
  std::optional<Index> locator_;
  std::string greatest_key_;
  LocatorBuilder added_;
  LocatorBuilder removed_;
  PieceWriter inserted_;
  PieceWriter deleted_;
  std::mutex mutex_;
  RowIdSet deleted_ids_;
  const LatestTime no_times_{object_->kind().timing()};
  LatestTime times_ = no_times_;
  bool expires_ = false;
};

/// Adds a change to the object's changelog, and has `edit` make its rows fit.
void record_change(Transaction& transaction, const Object& object, Change change,
                   const std::function<void(Contents&)>& edit);

/// A `ConflictError` unless the rows fit the new key.
void change_key(Transaction& transaction, ObjectId object, std::vector<std::size_t> key);

}  // namespace deltaic::store
