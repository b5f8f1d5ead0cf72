#pragma once

#include "operators/accumulator.hpp"

namespace deltaic::operators {

/// What the entries of one index of a view's state are, for `state_conversion.hpp`.
struct IndexFormat {
  enum class Kind : std::uint8_t {
    /// Each is a row of the layout.
    kRows,
    /// Each is a key of the layout, and then its sums.
    kSums,
    /// They only save work, and the operator makes them again.
    kCheckpoints,
  };
  struct Sum {
    plan::ColumnId result;
    Accumulator accumulator;
  };

  Slot slot = 0;
  const plan::Node* node = nullptr;
  /// The call of the node's `Aggregate` that it is for, if any.
  const plan::Call* call = nullptr;
  Layout layout;
  Kind kind = Kind::kRows;
  std::vector<Sum> sums;
  Sums::Width width;
};

}  // namespace deltaic::operators
