#pragma once

#include "operators/layout.hpp"

namespace deltaic::operators {

/// Finds out that a recursion will never end. It will not if a level has all the steering values of an
/// earlier one that it came from, since those then give themselves again and again. As in Brent's method, the
/// level to compare with is replaced at ever longer intervals.
class CycleWatch {
 public:
  /// The key of `layout` is a row of the CTE. Both must outlive it.
  CycleWatch(const plan::Recursion::Steering& steering, const Layout& layout)
      : steering_(steering), layout_(layout) {}

  /// Takes the change of each level in turn. Only its new rows count.
  bool comes_round(const Index& change);
  /// The next change is not just the work of the last.
  void start_again() { earlier_.clear(); }

 private:
  /// The hashes of its distinct steering values, in order. None if there are too many to keep in memory.
  std::vector<std::uint64_t> values_of(const Index& change) const;

  const plan::Recursion::Steering& steering_;
  const Layout& layout_;
  std::vector<std::uint64_t> earlier_;
  std::uint32_t levels_ = 0;
};

}  // namespace deltaic::operators
