#pragma once

#include "store/catalog/transaction.hpp"
#include "store/rows/sorted_rows.hpp"

namespace deltaic::store {

/// The change to some columns since a position, with equal rows netted, in no order.
SortedRows net_change(const Transaction& transaction, const Object& object, const Position& since,
                      std::span<const std::size_t> columns);

}  // namespace deltaic::store
