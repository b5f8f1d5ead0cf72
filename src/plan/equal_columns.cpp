#include "plan/equal_columns.hpp"

namespace deltaic::plan {

std::vector<EqualSet> equal_sets(const std::vector<Equality>& equalities) {
  std::vector<EqualSet> sets;
  for (const auto& [left, right, matches_null] : equalities) {
    EqualSet merged{united({left}, {right}), matches_null};
    std::erase_if(sets, [&](const EqualSet& known) {
      if (only(known.columns, merged.columns).empty()) return false;
      merged = {united(known.columns, merged.columns), known.matches_null && merged.matches_null};
      return true;
    });
    sets.push_back(std::move(merged));
  }
  return sets;
}

}  // namespace deltaic::plan
