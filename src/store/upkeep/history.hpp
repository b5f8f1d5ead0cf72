// The deleted rows that the changelog still needs after their segments have been rewritten. No scan of
// current rows reads them.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// Adds those among the dead rows of segments that are about to go.
void keep_for_history(const Transaction& transaction, const ObjectPtr& object,
                      std::span<const Segment> segments, std::vector<HistoryPiece>& history);

/// Drops the pieces that are wholly before the start of the changelog.
void drop_old_history(Contents& contents);

/// Folds small pieces into one, if that is due.
void fold_history(const Transaction& transaction, Object& object);

/// Leaves no row that the changelog does not need, and no column that was dropped.
void purge_history(const Transaction& transaction, Object& object);

/// A committed change, and itself with the same rows in other blobs.
struct RewrittenChange {
  ObjectId object = 0;
  Change before;
  Change after;
};

/// Writes anew, in the current layout, those of the pieces that changes took along which are `due`.
void rewrite_taken_rows(Transaction& transaction, ObjectId id, const std::function<bool(const Piece&)>& due,
                        std::vector<RewrittenChange>& rewritten);
/// For all objects, unless a reader may still know those columns. The commit also applies each one's
/// retention.
std::vector<RewrittenChange> rewrite_without_dropped_columns(Transaction& transaction);

}  // namespace deltaic::store
