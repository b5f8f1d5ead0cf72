#pragma once

#include <memory>

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

struct WriteCounts {
  std::uint64_t inserted = 0;
  std::uint64_t deleted = 0;

  bool changed() const { return inserted + deleted > 0; }
};

/// Changes the rows of a table or view by value. Nothing shows in the transaction before `finish`, and
/// nothing else may change this object's rows or columns until then.
class TableWriter {
 public:
  enum class Mode : std::uint8_t {
    /// The input is a Z-set to add. It need not be consolidated.
    kChange,
    /// The same, but no weight is negative, so rows are stored as they come and never sorted.
    kInsert,
    /// The input is a Z-set that sums to the whole new state. Only the difference is stored.
    kReplace,
  };

  /// With `expect_deletes` the index that finds rows by value is kept from now on, unless the rows are few.
  /// Otherwise the first delete has to build it from all the rows.
  TableWriter(Transaction& transaction, ObjectId object, Mode mode, bool expect_deletes);
  ~TableWriter();

  /// Makes a `kChange` or `kReplace` only add rows. Retractions, and rows whose key has another row, go to
  /// `conflicts` instead; a stored row sent again is skipped.
  void divert_conflicts(Consumer conflicts);

  /// Takes rows with all of the object's columns. Workers may call at once.
  void apply(Worker worker, const Batch& batch);
  /// Call when no worker is running. Retracting a row that is absent, or breaking the key, `NOT NULL` or
  /// `append_only`, is a `ConflictError`.
  WriteCounts finish();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::store
