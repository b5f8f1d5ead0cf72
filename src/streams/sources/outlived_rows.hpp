#pragma once

#include "store/rows/sorted_rows.hpp"
#include "streams/sources/transfer.hpp"

namespace deltaic::streams {

/// The rows that a mirror has kept while they expired from its append-only original. A transfer of the whole
/// table, as after a restore, lacks them, and must not take them away.
class OutlivedRows {
 public:
  /// Call once the mirror has the columns of the transfer.
  OutlivedRows(const store::Transaction& transaction, store::ObjectId mirror);

  /// Rows of the transfer, which a restored original may have again.
  void note_sent(const Batch& batch) { add_old(0, batch); }
  /// Gives those that were not sent.
  void finish(const Consumer& consume);

 private:
  void add_old(Worker worker, const Batch& batch);

  store::ObjectPtr mirror_;
  store::RowSorter difference_;
};

/// Notes how far the original has expired. Call before the mirror changes. A `ConflictError` if the transfer
/// has columns that the rows it has outlived do not fit.
void note_expiry(store::Transaction& transaction, store::ObjectId mirror, const TransferHead& head);

}  // namespace deltaic::streams
