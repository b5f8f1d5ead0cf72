#include "operators/circuit.hpp"

#include "base/check.hpp"
#include "operators/compiler.hpp"

namespace deltaic::operators {

Circuit::Circuit(plan::Plan plan, duckdb::ClientContext& context, const store::Member& member)
    : outputs_(plan.root->columns, plan.outputs) {
  Compiler compiler(plan, context);
  plan.for_each_node([&](plan::NodePtr& node) {
    const auto* exchange = node->as<plan::Exchange>();
    if (exchange != nullptr && exchange->way != plan::Exchange::Way::kOwnShare &&
        exchange->is_from_head == member.is_head())
      senders_.emplace(exchange->round, make_sender(*node, compiler));
  });
  if (!plan.cut || plan.cut->ends_on_shards != member.is_head()) root_ = compiler.compile(*plan.root);
  indexes_ = compiler.indexes();
  optional_indexes_ = compiler.optional_indexes();
  staleness_ = compiler.staleness();
}

void Circuit::fit_state(Step& step) const {
  if (step.is_first() && step.indexes.empty()) step.indexes.resize(indexes_);
  if (step.indexes.size() == indexes_) step.indexes.resize(indexes_ + optional_indexes_);
  check(step.indexes.size() == indexes_ + optional_indexes_, "a view's state does not fit its plan");
}

void Circuit::send(Step& step, std::size_t round) const {
  fit_state(step);
  for (auto [sender, end] = senders_.equal_range(round); sender != end; ++sender)
    sender->second->run(step, {});
}

void Circuit::run(Step& step, const Consumer& out) const {
  fit_state(step);
  if (root_) root_->run(step, outputs_.before(out));
  if (step.streams == nullptr || step.streams->horizon == store::kNoTime) return;
  for (const Staleness& stale : staleness_)
    stale.sweep(step.indexes[stale.slot], step.streams->horizon, step.blobs());
}

}  // namespace deltaic::operators
