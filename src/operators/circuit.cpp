#include "operators/circuit.hpp"

#include "base/check.hpp"
#include "operators/compiler.hpp"

namespace deltaic::operators {

Circuit::Circuit(plan::Plan plan, duckdb::ClientContext& context)
    : outputs_(plan.root->columns, plan.outputs) {
  Compiler compiler(plan, context);
  root_ = compiler.compile(*plan.root);
  indexes_ = compiler.indexes();
  optional_indexes_ = compiler.optional_indexes();
  staleness_ = compiler.staleness();
}

void Circuit::run(Step& step, const Consumer& out) const {
  if (step.is_first()) step.indexes.assign(indexes_, {});
  if (step.indexes.size() == indexes_) step.indexes.resize(indexes_ + optional_indexes_);
  check(step.indexes.size() == indexes_ + optional_indexes_, "a view's state does not fit its plan");
  root_->run(step, outputs_.before(out));
  if (step.streams == nullptr || step.streams->horizon == store::kNoTime) return;
  for (const Staleness& stale : staleness_)
    stale.sweep(step.indexes[stale.slot], step.streams->horizon, step.blobs());
}

}  // namespace deltaic::operators
