#pragma once

#include "store/transaction.hpp"

namespace deltaic::store {

/// Reads every stored byte of an object and of its history, and checks that its rows, their count and its
/// locator agree. Throws a `StoreError` if anything is amiss.
void verify_object(const Transaction& transaction, const Object& object);

}  // namespace deltaic::store
