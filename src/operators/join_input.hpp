// What the join operators have in common.
#pragma once

#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"

namespace deltaic::operators {

/// An input, with the index that holds its rows.
struct IndexedInput {
  /// Keeps those of `wanted` that the input has. `keeps_newest` is as in `Staleness`.
  IndexedInput(Compiler& compiler, plan::Node& input, const Columns& key, const plan::Order& order,
               const Columns& wanted, bool keeps_newest = false)
      : source(compiler.compile(input)),
        layout(compiler.plan(), input.columns, key, order, plan::only(input.columns, wanted)),
        slot(compiler.add_index(layout, input, keeps_newest)) {}

  /// Runs the input, and adds its change to the index.
  Revision advance(Step& step) const { return step.revise(slot, collect(step, *source, layout)); }

  OperatorPtr source;
  Layout layout;
  Slot slot;
};

/// Runs both inputs of a join. A look-up acts as if it had always been as it is now, and the other input's
/// rows are not kept.
std::array<Revision, 2> advance_both(Step& step, const IndexedInput& left, const IndexedInput& right,
                                     std::optional<std::size_t> look_up);

/// The one sort key under which an inequality reads `left > right` or `left >= right`. A NULL comes first, so
/// that on the left it passes nothing.
inline plan::Order order_for(const plan::Inequality& inequality, ColumnId column) {
  return {{column, inequality.descending, true}};
}

/// The rows that a join gives for one side's rows by themselves, according to whether each has a match: the
/// padded rows of an outer join, and all rows of a semi, anti or mark join.
class LoneRows {
 public:
  /// `other` is the other side's layout.
  LoneRows(const plan::Plan& plan, plan::JoinKind kind, ColumnId mark, const Layout& other);

  /// The layout of what goes beside such a row.
  const Layout& companion() const { return companion_; }

  /// Emits what changes for a row that `had` and `has` a match or not.
  void emit(Emitter& out, const Row& row, bool had, bool has) const {
    if (had == has) {
      emit(out, row.bytes, row.after - row.before, has);
    } else {
      emit(out, row.bytes, -row.before, had);
      emit(out, row.bytes, row.after, has);
    }
  }

 private:
  void emit(Emitter& out, std::string_view row, Weight weight, bool matched) const;

  plan::JoinKind kind_;
  Layout companion_;
};

}  // namespace deltaic::operators
