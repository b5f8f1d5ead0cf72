#pragma once

#include "index/key_numbers.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// For some keys of an index, the last row that it keeps. It has all rows of any other key.
class Horizons {
 public:
  /// Each entry is such a row.
  Horizons(const Index& entries, const Layout& layout);

  /// Chooses them from a sample, so that each leaves at least `rows` rows of its key, and some in reserve.
  static Index choose(const Index& sample, const Layout& layout, std::uint64_t rows, BlobSpace& blobs);

  bool has(std::uint32_t hash, std::string_view key) const { return !last_.empty() && keys_.find(hash, key); }
  bool keeps(const Entry& row, std::string_view key) const {
    const auto number = last_.empty() ? std::nullopt : keys_.find(row.hash, key);
    return !number || compare_bytes(row.bytes, last_[*number]) <= 0;
  }

 private:
  Index entries_;
  KeyNumbers keys_;
  std::vector<std::string_view> last_;
};

}  // namespace deltaic::operators
