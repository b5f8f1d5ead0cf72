#include "store/net_change.hpp"

#include "store/table_scan.hpp"

namespace deltaic::store {

SortedRows net_change(const Transaction& transaction, const Object& object,
                      const std::optional<Position>& since, std::span<const std::size_t> columns,
                      bool is_ordered) {
  static constexpr std::array<std::uint32_t, kBatchRows> kOnePlace{};
  Types types;
  for (const std::size_t column : columns) types.push_back(object.definition->columns[column].type);
  RowSorter sorter(transaction.blobs(), std::move(types));
  const Consumer add = [&](Worker worker, const Batch& batch) {
    sorter.add(worker, batch, is_ordered ? kOnePlace.data() : nullptr);
  };
  since ? scan_changes(transaction, object, *since, columns, add)
        : scan_rows(transaction, object, columns, {}, add);
  return sorter.finish();
}

}  // namespace deltaic::store
