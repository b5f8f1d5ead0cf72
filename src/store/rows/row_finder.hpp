#pragma once

#include "store/rows/index_probe.hpp"
#include "store/rows/key_hash.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/row_format.hpp"

namespace deltaic::store {

/// Finds the stored rows that may be like some given ones, on one thread. The object must have the index of
/// its `row_key`.
class RowFinder {
 public:
  /// With the number of the given row, and the id and the encoding of the stored one.
  using Visit = std::function<void(std::size_t, RowId, std::string_view)>;

  RowFinder(const Object& object, const RowFormat& format);

  /// `rows` has all of the object's columns.
  void look_up(const duckdb::DataChunk& rows);

  /// Visits at most so many further rows for each, and returns whether there were any. A row may have
  /// millions of copies, of which few are wanted.
  bool read_more(std::vector<std::uint64_t> most, const Visit& visit);

 private:
  const RowIndex& index_;
  std::vector<std::size_t> key_;
  RowEncoder encoder_;
  KeyHashes hashes_;
  IndexProbe probe_;
  RowFetcher fetcher_;
  /// For each given row, the least id that has not been visited.
  std::vector<RowId> next_ids_;
};

}  // namespace deltaic::store
