#include "operators/cycle_watch.hpp"

#include <bit>

#include "index/cursor.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

/// Most recursions have ended by then, and so pay nothing.
constexpr std::uint32_t kUnwatchedLevels = 16;
constexpr std::uint64_t kMostWatchedRows = 1 << 22;

}  // namespace

bool CycleWatch::comes_round(const Index& change) {
  if (++levels_ < kUnwatchedLevels) return false;
  std::vector<std::uint64_t> values = values_of(change);
  if (!earlier_.empty() && std::ranges::includes(values, earlier_)) return true;
  if (earlier_.empty() || std::has_single_bit(levels_)) earlier_ = std::move(values);
  return false;
}

std::vector<std::uint64_t> CycleWatch::values_of(const Index& change) const {
  std::vector<std::uint64_t> values;
  if (change.stored_entries() > kMostWatchedRows) return values;
  std::string bytes;
  Cursor cursor(change);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    const Entry& row = cursor.entry();
    if (row.weight < 0 || (steering_.counter &&
                           layout_.part(row.bytes, *steering_.counter)[0] == static_cast<char>(tag::kNull)))
      continue;
    bytes.clear();
    for (const std::size_t column : steering_.columns) bytes += layout_.part(row.bytes, column);
    values.push_back(hash64(bytes));
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace deltaic::operators
