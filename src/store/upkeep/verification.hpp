// Finding damage, and getting rid of it.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// Reads every stored byte of an object and of its history, and checks that its rows, their count and its
/// indexes agree. Throws a `StoreError` that names the file and the remedy if anything is amiss.
void verify_object(const Transaction& transaction, const Object& object);

/// Drops or remakes each damaged part that follows from something else: an index, the rows of a view, the
/// state of a continuous table, and history up to the damage. A view must be refreshed afterwards, and in
/// full unless it is insert-only. Returns what was done, for the user; nothing if no part was damaged.
std::vector<std::string> drop_damaged_parts(Transaction& transaction, ObjectId id);

}  // namespace deltaic::store
