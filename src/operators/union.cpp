#include "operators/compiler.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

/// `UNION ALL`.
///
/// Rule:  pass on each input's change.
/// State: none.
/// Cost:  nothing is copied.
class Union final : public Operator {
 public:
  Union(const plan::Union& branches, plan::Node& node, Compiler& compiler) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      branches_.push_back(
          {compiler.compile(*node.inputs[i]), {node.inputs[i]->columns, branches.sources[i]}});
    }
  }

  void run(Step& step, const Consumer& out) const override {
    for (const Branch& branch : branches_) branch.input->run(step, branch.outputs.before(out));
  }

 private:
  struct Branch {
    OperatorPtr input;
    Projection outputs;
  };
  std::vector<Branch> branches_;
};

}  // namespace

OperatorPtr make(plan::Union& branches, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Union>(branches, node, compiler);
}

}  // namespace deltaic::operators
