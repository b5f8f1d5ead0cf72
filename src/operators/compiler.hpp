#pragma once

#include "operators/index_format.hpp"
#include "operators/operator.hpp"
#include "operators/stale_state.hpp"
#include "plan/node.hpp"

namespace deltaic::operators {

using plan::ColumnId;
using plan::Columns;

/// Makes the operators of one plan. They copy or take what they need of it.
class Compiler {
 public:
  Compiler(const plan::Plan& plan, duckdb::ClientContext& context);

  const plan::Plan& plan() const { return plan_; }
  duckdb::ClientContext& context() const { return context_; }

  /// The tables and views that the plan reads.
  const std::vector<store::ObjectId>& inputs() const { return inputs_; }

  OperatorPtr compile(plan::Node& node);
  /// The same operator for every reader.
  OperatorPtr compile(const plan::SharedPlan& shared);

  /// The order of these calls is part of the format of a view's state.
  Slot add_index(const Layout& layout);
  /// The same for one whose entries start with rows of `input` in this layout, and can go when those are
  /// stale.
  Slot add_index(const Layout& layout, const plan::Node& input, bool keeps_newest = false);
  /// For an index that may as well be empty, as it is in a state of format 1. Find it with
  /// `Step::optional_index`.
  std::size_t add_optional_index() { return optional_indexes_++; }
  std::size_t optional_indexes() const { return optional_indexes_; }
  /// For a part that DuckDB runs, as in `FunctionResults`.
  std::size_t add_holder() { return ++holders_; }
  /// The same slot for every input of a join that has this number.
  Slot shared_index(std::size_t number, const Layout& layout);
  /// Says which call of the present `Aggregate` the next indexes are for.
  void enter(const plan::Call& call) { call_ = &call; }
  /// For an operator whose entries hold more than rows of the layout that it gave.
  IndexFormat& format(Slot slot);
  const std::vector<IndexFormat>& formats() const { return formats_; }
  std::size_t indexes() const { return indexes_; }
  const std::vector<Staleness>& staleness() const { return staleness_; }

 private:
  const plan::Plan& plan_;
  duckdb::ClientContext& context_;
  std::vector<store::ObjectId> inputs_;
  const plan::Node* node_ = nullptr;
  const plan::Call* call_ = nullptr;
  std::size_t indexes_ = 0;
  std::size_t optional_indexes_ = 0;
  std::size_t holders_ = 0;
  std::vector<IndexFormat> formats_;
  std::vector<Staleness> staleness_;
  std::map<std::size_t, OperatorPtr> shared_;
  std::map<std::size_t, Slot> shared_indexes_;
};

// One for each kind of node, each in the file of its operator.
OperatorPtr make(plan::Scan& scan, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Unit& unit, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Filter& filter, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Extend& extend, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Unnest& unnest, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Lateral& lateral, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Union& branches, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Join& join, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::DeltaJoin& join, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Threshold& join, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::AsofJoin& join, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Distinct& distinct, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Aggregate& aggregate, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::TopN& top, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::RunningWindow& window, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::FrameWindow& window, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Shared& shared, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Recompute& part, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Gate& gate, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::RangeStart& start, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Clock& clock, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Crossing& crossing, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Nearest& nearest, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Recursion& recursion, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Level& level, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Sessions& sessions, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::UserCall& call, plan::Node& node, Compiler& compiler);
OperatorPtr make(plan::Exchange& exchange, plan::Node& node, Compiler& compiler);

/// The other half of an exchange, which runs its input and gives its consumer nothing.
OperatorPtr make_sender(plan::Node& node, Compiler& compiler);

/// A scan that may leave out rows which fail one of these conditions on the node's columns.
OperatorPtr make_scan(const plan::Node& node, const std::vector<plan::Expr>& hints);

}  // namespace deltaic::operators
