#pragma once

#include "operators/sample.hpp"

namespace deltaic::operators {

/// The values of a threshold join's left rows that lie near the threshold. Only rows with those need be kept,
/// if the others can be read again. A value is the encoding of an entry's one sort key, and the join has no
/// key.
class ThresholdBand {
 public:
  /// As `choose` gave it. An empty index stands for all values.
  explicit ThresholdBand(const Index& stored);

  /// From below the first of two values to above the second, by a sample of the rows.
  static Index choose(const Index& sample, const Layout& layout, std::string_view least,
                      std::string_view greatest, BlobSpace& blobs);

  bool is_whole() const { return low_.empty() && high_.empty(); }
  /// Of a value, or of an entry that starts with one.
  bool has(std::string_view bytes) const {
    return bytes >= low_ && (high_.empty() || bytes.substr(0, high_.size()) <= high_);
  }

 private:
  /// Empty for no bound.
  std::string low_;
  std::string high_;
};

}  // namespace deltaic::operators
