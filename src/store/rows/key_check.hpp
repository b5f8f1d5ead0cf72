#pragma once

#include "store/catalog/transaction.hpp"
#include "store/rows/dead_rows.hpp"

namespace deltaic::store {

/// Entries on their way into the locator of an object with a key.
struct NewKeys {
  Index added;
  /// The entries that stay, and a bound on their keys. New keys mostly ascend, and then need no look-up.
  Index stored;
  std::string_view greatest_stored_key;
  /// Whether a row that is identical to an earlier one is skipped, and not a conflict.
  bool skip_repeats = false;
};

struct KeyCheck {
  std::string greatest_key;
  RowIdSet skipped_ids;
  /// Cancels the entries of the skipped rows.
  Index skipped_entries;
};

/// Walks the new entries beside the stored ones, and throws a `ConflictError` for a key that two rows have.
KeyCheck check_keys(const Transaction& transaction, const Object& object, const NewKeys& keys);

}  // namespace deltaic::store
