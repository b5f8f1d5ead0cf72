#pragma once

#include "plan/node.hpp"

namespace deltaic::plan {

/// Columns that equalities connect, so that any two can be joined.
struct EqualSet {
  Columns columns;
  /// One equality that refuses NULL refuses it for all.
  bool matches_null = true;
};

std::vector<EqualSet> equal_sets(const std::vector<Equality>& equalities);

}  // namespace deltaic::plan
