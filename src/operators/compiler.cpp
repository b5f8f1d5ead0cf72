#include "operators/compiler.hpp"

#include "plan/planner.hpp"

namespace deltaic::operators {

Compiler::Compiler(const plan::Plan& plan, duckdb::ClientContext& context)
    : plan_(plan), context_(context), inputs_(plan::inputs_of(plan)) {}

OperatorPtr Compiler::compile(plan::Node& node) {
  const plan::Node* above = std::exchange(node_, &node);
  OperatorPtr made =
      std::visit([&](auto& operation) { return make(operation, node, *this); }, node.operation);
  node_ = above;
  call_ = nullptr;
  return made;
}

Slot Compiler::add_index(const Layout& layout) {
  formats_.push_back({indexes_, node_, call_, layout});
  return indexes_++;
}

IndexFormat& Compiler::format(Slot slot) { return *std::ranges::find(formats_, slot, &IndexFormat::slot); }

Slot Compiler::add_index(const Layout& layout, const plan::Node& input, bool keeps_newest) {
  const auto& parts = layout.parts();
  // Only within a key do entries come in the order of time, which finding the newest relies on.
  for (std::size_t part = keeps_newest ? layout.key_parts() : 0; part < parts.size(); ++part) {
    const auto lookahead = input.lookaheads.find(parts[part].column);
    if (lookahead == input.lookaheads.end() || parts[part].descending) continue;
    staleness_.push_back({indexes_, layout, part, lookahead->second, keeps_newest});
    break;
  }
  return add_index(layout);
}

Slot Compiler::shared_index(std::size_t number, const Layout& layout) {
  const auto known = shared_indexes_.find(number);
  if (known == shared_indexes_.end()) return shared_indexes_[number] = add_index(layout);
  formats_.push_back({known->second, node_, call_, layout});
  return known->second;
}

OperatorPtr Compiler::compile(const plan::SharedPlan& shared) {
  OperatorPtr& known = shared_[shared.number];
  if (!known) known = compile(*shared.root);
  return known;
}

}  // namespace deltaic::operators
