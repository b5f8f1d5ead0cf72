#include "store/rows/net_change.hpp"

#include "store/rows/table_scan.hpp"

namespace deltaic::store {

SortedRows net_change(const Transaction& transaction, const Object& object, const Position& since,
                      std::span<const std::size_t> columns) {
  Types types;
  for (const std::size_t column : columns) types.push_back(object.definition->columns[column].type);
  RowSorter sorter(transaction.blobs(), std::move(types));
  scan_changes(transaction, std::make_shared<const Object>(object), since, columns,
               [&](Worker worker, const Batch& batch) { sorter.add(worker, batch); });
  return sorter.finish();
}

}  // namespace deltaic::store
