#pragma once

#include "operators/operator.hpp"
#include "operators/projection.hpp"
#include "operators/stale_state.hpp"

namespace deltaic::operators {

/// A plan, ready to run. It holds no state and no rows of the store.
class Circuit {
 public:
  Circuit(plan::Plan plan, duckdb::ClientContext& context);

  /// Gives the change of the query's result. A first step starts with no indexes.
  void run(Step& step, const Consumer& out) const;

 private:
  OperatorPtr root_;
  Projection outputs_;
  std::size_t indexes_ = 0;
  std::size_t optional_indexes_ = 0;
  std::vector<Staleness> staleness_;
};

}  // namespace deltaic::operators
