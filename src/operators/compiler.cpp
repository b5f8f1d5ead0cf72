#include "operators/compiler.hpp"

namespace deltaic::operators {

OperatorPtr Compiler::compile(plan::Node& node) {
  return std::visit([&](auto& operation) { return make(operation, node, *this); }, node.operation);
}

OperatorPtr Compiler::compile(const plan::SharedPlan& shared) {
  OperatorPtr& known = shared_[shared.number];
  if (!known) known = compile(*shared.root);
  return known;
}

}  // namespace deltaic::operators
