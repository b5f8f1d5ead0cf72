#pragma once

#include "store/sorted_rows.hpp"
#include "store/transaction.hpp"

namespace deltaic::store {

/// The net change to some columns since a place in the changelog, or else from no rows at all. With
/// `is_ordered` the rows are sorted by value, which takes longer.
SortedRows net_change(const Transaction& transaction, const Object& object,
                      const std::optional<Position>& since, std::span<const std::size_t> columns,
                      bool is_ordered = false);

}  // namespace deltaic::store
