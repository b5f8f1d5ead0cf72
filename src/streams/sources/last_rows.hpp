#pragma once

#include "index/sorter.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {

/// The last word on each key in the whole input of a source. Unlike `Upserts` it keeps no arrival, and
/// spills.
class LastRows {
 public:
  LastRows(const store::Definition& source, BlobSpace& blobs);

  /// Takes them in the order of the input.
  void add(const connectors::Decoded& decoded);
  /// Adds the last row of each key, unless that deletes it.
  void finish(store::TableWriter& writer);

 private:
  /// An entry is the key, then this, then the row.
  struct Stamp {
    /// In big-endian order, so that later rows sort first.
    std::uint64_t countdown;
    std::uint64_t deletes;
  };

  Types types_;
  std::vector<std::size_t> key_;
  RowEncoder keys_;
  RowEncoder rows_;
  Sorter sorter_;
  std::uint64_t count_ = 0;
  /// The number of the first row after the last truncate.
  std::uint64_t first_kept_ = 0;
};

}  // namespace deltaic::streams
