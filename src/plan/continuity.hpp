// The one analysis of time. It decides whether a query may be a continuous table, when its rows are final,
// and when its state can go.
//
// A *stream* is an input whose rows are taken once, as they come: every input with an event time, or else the
// first append-only one. Any other input is a *look-up*. For each node that reads a stream the analysis finds
// the columns that follow event time, and the *context*: how far the stream rows behind one of the node's
// rows can be from it in time. Whatever brings rows together must keep that bounded.
#pragma once

#include "deltaic/error.hpp"
#include "plan/builder.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::plan {

/// Says what stands in the way, and how to rewrite it.
class NotContinuous : public QueryError {
 public:
  using QueryError::QueryError;
};

/// Sets the plan's `continuity`, marks its streams, look-ups and time columns, and adds the `Gate`s that hold
/// rows until they are final. Its joins must be lowered, and it must not yet be pruned.
void make_continuous(Builder& build, const store::Transaction& transaction);

}  // namespace deltaic::plan
