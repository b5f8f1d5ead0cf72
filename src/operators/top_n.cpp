#include "operators/emitter.hpp"
#include "operators/ranking.hpp"

namespace deltaic::operators {
namespace {

/// `LIMIT` and `OFFSET`, `DISTINCT ON`, and a bound on `row_number()` or `rank()`. But for the last, ties go
/// to the row whose other columns are least, so they break the same way on every run.
///
/// Rule:  a winner changes by how many of its copies fall between the offset and the limit.
/// State: that of a `Ranking`.
/// Cost:  the limit plus the offset, for each partition that changes.
class TopN final : public Operator {
 public:
  TopN(const plan::TopN& top, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        layout_(compiler.plan(), node.inputs[0]->columns, top.partition, top.order, node.columns),
        columns_(node.columns),
        first_(top.offset),
        end_(top.with_ties ? UINT64_MAX : top.offset + top.limit),
        ranking_(top.offset + top.limit, layout_, *node.inputs[0], compiler, std::nullopt,
                 top.with_ties ? std::optional(layout_.key_parts() + top.order.size()) : std::nullopt) {}

  void run(Step& step, const Consumer& out) const override {
    Ranking::Intake intake(ranking_, step);
    input_->run(step, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      intake.add(worker, batch);
    });
    const Revision winners = intake.finish();
    for_each_range(winners.change.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter(layout_, nullptr, columns_, worker, std::cref(out));
      for (Group group(winners, layout_, range); group.enter_next();) {
        std::uint64_t rank_before = 0;
        std::uint64_t rank_after = 0;
        for (group.seek(); group.valid(); group.next()) {
          const Row& row = group.row();
          emitter.emit(shown(rank_after, row.after) - shown(rank_before, row.before), row.bytes.data());
        }
      }
      emitter.flush();
    });
  }

 private:
  /// How many of the next `copies` rows are in the result. Moves `rank` past them.
  Weight shown(std::uint64_t& rank, Weight copies) const {
    const std::uint64_t start = std::clamp(rank, first_, end_);
    rank += static_cast<std::uint64_t>(copies);
    return static_cast<Weight>(std::clamp(rank, first_, end_) - start);
  }

  OperatorPtr input_;
  Layout layout_;
  Columns columns_;
  std::uint64_t first_;
  std::uint64_t end_;
  Ranking ranking_;
};

}  // namespace

OperatorPtr make(plan::TopN& top, plan::Node& node, Compiler& compiler) {
  return std::make_shared<TopN>(top, node, compiler);
}

}  // namespace deltaic::operators
