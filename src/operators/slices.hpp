#pragma once

#include "operators/group.hpp"

namespace deltaic::operators {

/// Consecutive rows of one partition, as it is after a step, around one or more changes.
struct Slice {
  std::pmr::vector<Entry> rows;
  /// The rows in [first_reached, end_reached) may have new results; the others are there for their frames.
  std::size_t first_reached = 0;
  std::size_t end_reached = 0;
  /// The least and the greatest entry, past or present, whose results are to be replaced.
  std::string_view from;
  std::string_view to;
};

/// Finds the rows whose frames a change reaches, and the rows that those frames take in.
class Slicer {
 public:
  /// The layout's sort keys are the window's `order_parts`, then the bound of `behind` and of `ahead` if they
  /// have one.
  Slicer(const Index& rows, const Layout& layout, std::size_t order_parts, plan::Reach behind,
         plan::Reach ahead, MemoryBudget& memory);

  /// Makes the slice of the first change, and of those after it that fall inside. Removes them from
  /// `changes`. A long stretch of changes is cut into several slices, unless a frame has no bound.
  const Slice& next(const Key& key, std::span<const Entry>& changes);

 private:
  class Horizon;
  void walk_back(const Key& key, std::string_view change);
  void walk_on(const Key& key, std::span<const Entry>& changes);
  void take_while(Horizon horizon);
  bool is_long_enough() const;

  Cursor rows_;
  const Layout& layout_;
  std::size_t order_parts_;
  plan::Reach behind_;
  plan::Reach ahead_;
  Slice slice_;
  /// Whether the last slice was cut. It then reached every row before the next change.
  bool was_cut_ = false;
  /// The rows that the last slice held only for their frames, if it was cut.
  std::size_t overlap_ = 0;
};

}  // namespace deltaic::operators
