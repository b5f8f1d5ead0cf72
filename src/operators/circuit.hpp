#pragma once

#include "operators/operator.hpp"
#include "operators/projection.hpp"
#include "operators/stale_state.hpp"

namespace deltaic::operators {

/// A plan, ready to run. It holds no state and no rows of the store.
class Circuit {
 public:
  /// Of a plan that is cut, it has only the parts that run at this member.
  Circuit(plan::Plan plan, duckdb::ClientContext& context, const store::Member& member);

  /// Call for each round of such a plan, once the letters of the earlier ones have come.
  void send(Step& step, std::size_t round) const;
  /// Gives the change of the query's result. A first step starts with no indexes.
  void run(Step& step, const Consumer& out) const;

 private:
  void fit_state(Step& step) const;

  /// By round.
  std::multimap<std::size_t, OperatorPtr> senders_;
  /// Null if the result is elsewhere.
  OperatorPtr root_;
  Projection outputs_;
  std::size_t indexes_ = 0;
  std::size_t optional_indexes_ = 0;
  std::vector<Staleness> staleness_;
};

}  // namespace deltaic::operators
