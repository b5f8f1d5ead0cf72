#include "operators/ranking.hpp"
#include "operators/summary.hpp"

namespace deltaic::operators {
namespace {

/// min, max, arg_min, arg_max, first and last: a value from the row that sorts first in its group.
///
/// Rule, state and cost: those of a `Ranking` of one row.
class Extreme final : public Summary {
 public:
  Extreme(const plan::Call& call, const plan::Node& node, Compiler& compiler)
      : layout_(compiler.plan(), node.inputs[0]->columns, node.as<plan::Aggregate>()->keys, call.order,
                call.arguments),
        value_part_(layout_.part_of(call.arguments[0])),
        ranking_(1, layout_, *node.inputs[0], compiler, call.filter) {}

  Run start(Step& step) const override {
    const auto intake = std::make_shared<Ranking::Intake>(ranking_, step);
    return {[intake](Worker worker, const Batch& batch) { intake->add(worker, batch); },
            [intake] { return intake->finish(); }};
  }
  std::string_view value(std::string_view result) const override { return layout_.part(result, value_part_); }
  std::string_view value_of_nothing() const override { return {layout_.nulls(), 1}; }

 private:
  Layout layout_;
  std::size_t value_part_;
  Ranking ranking_;
};

}  // namespace

std::unique_ptr<Summary> make_extreme(const plan::Call& call, const plan::Node& node, Compiler& compiler) {
  return std::make_unique<Extreme>(call, node, compiler);
}

}  // namespace deltaic::operators
