#include "operators/compiler.hpp"

namespace deltaic::operators {

OperatorPtr Compiler::compile(plan::Node& node) {
  return std::visit([&](auto& operation) { return make(operation, node, *this); }, node.operation);
}

Slot Compiler::add_index(const Layout& layout, const plan::Node& input, bool keeps_newest) {
  const auto& parts = layout.parts();
  // Only within a key do entries come in the order of time, which finding the newest relies on.
  for (std::size_t part = keeps_newest ? layout.key_parts() : 0; part < parts.size(); ++part) {
    const auto lookahead = input.lookaheads.find(parts[part].column);
    if (lookahead == input.lookaheads.end() || parts[part].descending) continue;
    staleness_.push_back({indexes_, layout, part, lookahead->second, keeps_newest});
    break;
  }
  return add_index();
}

Slot Compiler::shared_index(std::size_t number) {
  const auto known = shared_indexes_.find(number);
  return known != shared_indexes_.end() ? known->second : shared_indexes_[number] = add_index();
}

OperatorPtr Compiler::compile(const plan::SharedPlan& shared) {
  OperatorPtr& known = shared_[shared.number];
  if (!known) known = compile(*shared.root);
  return known;
}

}  // namespace deltaic::operators
