#pragma once

#include "store/catalog/transaction.hpp"
#include "store/rows/dead_rows.hpp"

namespace deltaic::store {

/// Entries on their way into a unique index.
struct NewKeys {
  IndexKey key;
  Index added;
  Index stored;
  /// Whether a row that is identical to an earlier one is skipped, and not a conflict.
  bool skips_repeats = false;
};

/// Compares the rows whose keys have the same hash, and throws a `ConflictError` for a key that two of them
/// have. The object holds the new rows already. Returns the ones to skip.
RowIdSet check_keys(const Transaction& transaction, const Object& object, const NewKeys& keys);

}  // namespace deltaic::store
