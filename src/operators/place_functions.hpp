#pragma once

#include "operators/layout.hpp"

namespace deltaic::operators {

/// `ntile` of a constant, `percent_rank` and `cume_dist`. They follow from a row's place in its partition, so
/// they need no memory however large that is.
class PlaceFunctions {
 public:
  /// Nothing unless all the window's functions are such.
  static std::optional<PlaceFunctions> of(const plan::FrameWindow& window);

  /// Adds each row of a whole partition, followed by its results. Rows tie on their first `peer_parts` parts.
  void evaluate(std::span<const Entry> rows, const Layout& layout, std::size_t peer_parts,
                Sorter& results) const;

 private:
  struct Function {
    duckdb::ExpressionType type;
    std::int64_t tiles = 0;
  };

  std::vector<Function> functions_;
};

}  // namespace deltaic::operators
