// `expire_after`. Expiry is a delete like any other while the views take it in, and then its rows are taken
// out of the changelog again. Inserted rows are stored nowhere else, so that leaves no trace of them.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// Deletes the rows that are far enough behind both the watermark and the clock, except those that a
/// continuous table has yet to read. Returns how many. If any, call `forget_expired` before the commit.
std::uint64_t expire_rows(Transaction& transaction, ObjectId table);

/// Drops the expired rows from the changes after `since`. A view that has not read them will be rebuilt.
void forget_expired(Transaction& transaction, ObjectId table, const Position& since);

}  // namespace deltaic::store
