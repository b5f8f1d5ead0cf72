// What the join operators have in common.
#pragma once

#include "deltaic/error.hpp"
#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"

namespace deltaic::operators {

/// An input, with the index that holds its rows.
struct IndexedInput {
  /// Keeps those of `wanted` that the input has. `keeps_newest` is as in `Staleness`. A `shared` index keeps
  /// all of the input's columns.
  IndexedInput(Compiler& compiler, plan::Node& input, const Columns& key, const plan::Order& order,
               const Columns& wanted, bool keeps_newest = false,
               std::optional<std::size_t> shared = std::nullopt)
      : source(compiler.compile(input)),
        layout(compiler.plan(), input.columns, key, order,
               shared ? input.columns : plan::only(input.columns, wanted)),
        slot(shared ? compiler.shared_index(*shared, layout)
                    : compiler.add_index(layout, input, keeps_newest)),
        is_shared(shared.has_value()) {}

  /// Runs the input, and adds its change to the index. Of those that share one, only the first does.
  Revision advance(Step& step) const;

  OperatorPtr source;
  Layout layout;
  Slot slot;
  bool is_shared;
};

/// Makes `bound` the least bytes past every version of a key that is in force at a time.
inline void set_version_bound(std::string& bound, std::string_view key, std::string_view time,
                              const Layout& versions, bool strict) {
  // With more bytes FF than an entry has NULLs, the bound lies past every entry at this time.
  bound.assign(key).append(time).append(strict ? 0 : versions.parts().size() + 1, '\xFF');
}

/// For a single join.
[[noreturn]] inline void refuse_second_row() {
  throw QueryError(
      "a subquery used as an expression returned more than one row; aggregate it, or add LIMIT 1");
}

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
