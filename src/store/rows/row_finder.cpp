#include "store/rows/row_finder.hpp"

#include "base/check.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {
namespace {

const RowIndex& index_of_rows(const Object& object) {
  const RowIndex* index = find_index(object, row_key(object));
  if (index == nullptr) fail_internally("rows were looked for without their index");
  return *index;
}

}  // namespace

RowFinder::RowFinder(const Object& object, const RowFormat& format)
    : index_(index_of_rows(object)),
      key_(columns_of(object, index_.key)),
      encoder_(format.encoder()),
      probe_(index_.entries),
      fetcher_(object, all_columns(object)) {}

void RowFinder::look_up(const duckdb::DataChunk& rows) {
  duckdb::DataChunk keys;
  for (const std::size_t column : key_) keys.data.push_back(duckdb::Vector::Ref(rows.data[column]));
  keys.SetCardinalityUnsafe(rows.size());
  hashes_.compute(keys, key_.size());
  probe_.look_up(hashes_.hashes());
  next_ids_.assign(rows.size(), 0);
}

bool RowFinder::read_more(std::vector<std::uint64_t> most, const Visit& visit) {
  std::vector<Found> found;
  bool has_any = false;
  const auto flush = [&] {
    fetcher_.group(found);
    for (std::span<const Found> rest = found; !rest.empty(); has_any = true) {
      const duckdb::DataChunk& rows = fetcher_.fetch_some(rest);
      encoder_.encode(rows);
      for (std::size_t i = 0; i < rows.size(); ++i) visit(rest[i].label, rest[i].id, encoder_.row(i));
      rest = rest.subspan(rows.size());
    }
    found.clear();
  };
  for (std::size_t given = 0; given < most.size(); ++given) {
    probe_.for_each_id(given, [&](RowId id) {
      if (most[given] == 0) return false;
      if (const auto row = id < next_ids_[given] ? std::nullopt : fetcher_.find_live(id)) {
        found.emplace_back(*row).label = static_cast<std::uint32_t>(given);
        next_ids_[given] = id + 1;
        --most[given];
      }
      if (found.size() == kBatchRows) flush();
      return true;
    });
  }
  flush();
  return has_any;
}

}  // namespace deltaic::store
