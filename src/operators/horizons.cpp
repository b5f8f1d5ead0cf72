#include "operators/horizons.hpp"

#include "base/sizes.hpp"
#include "operators/group.hpp"
#include "operators/sample.hpp"

namespace deltaic::operators {

Horizons::Horizons(const Index& entries, const Layout& layout) : entries_(entries) {
  if (entries.runs.empty()) return;
  keys_.reserve(entries.stored_entries());
  Cursor cursor(entries);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    keys_.add(cursor.entry().hash, layout.key(cursor.entry().bytes));
    last_.push_back(cursor.entry().bytes);
  }
}

Index Horizons::choose(const Index& sample, const Layout& layout, std::uint64_t rows, BlobSpace& blobs) {
  // Each step reads them all.
  constexpr std::size_t kMostKeys = 1024;
  // So that a key's reserve is at least about `sampled_rows` squared over this.
  constexpr std::uint64_t kFewerSamples = 16;
  Sorter chosen(blobs);
  std::size_t keys = 0;
  for (Group group({{}, sample}, layout, {}); keys < kMostKeys && group.enter_next();) {
    const std::span<const Entry> sampled = group.changes();
    const std::uint64_t kept =
        std::max({rows, sizes().sampled_rows / kFewerSamples, sampled.size() / kPartsInReserve});
    if (kept == 0 || kept > sampled.size() / 2) continue;
    chosen.add(0, {group.key().hash, sampled[kept - 1].bytes, 1});
    ++keys;
  }
  return chosen.finish();
}

}  // namespace deltaic::operators
