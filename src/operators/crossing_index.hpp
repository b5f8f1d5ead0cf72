#pragma once

#include "operators/crossing_search.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// Keeps rows by the slack and time of their crossing, and so finds those that a move of the clock reaches.
class CrossingIndex {
 public:
  CrossingIndex(const plan::Plan& plan, const plan::Crossing& crossing, const plan::Columns& columns);

  const CrossingSearch& search() const { return search_; }
  const Layout& layout() const { return layout_; }
  /// What an entry holds: the rows' columns, and then their place.
  const plan::Columns& columns() const { return kept_; }

  /// Searches for the places of the rows, and adds their entries.
  void add(const Step& step, Worker worker, const Batch& batch, Collector& entries) const;
  /// Gives the entries whose test has another outcome now than it had `before`.
  void find_crossed(Step& step, const Index& entries, store::Time before, const Consumer& out) const;
  /// Tells the step when the next is due.
  void watch(Step& step, const Index& entries) const;

 private:
  CrossingSearch search_;
  plan::Columns kept_;
  Layout layout_;
  std::vector<plan::Expr> hands_;
};

/// The weights that take these rows away.
std::vector<Weight> negated(const Batch& batch);

}  // namespace deltaic::operators
