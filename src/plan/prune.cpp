#include "plan/prune.hpp"

#include <map>

namespace deltaic::plan {
namespace {

/// Keeps the items whose place in `columns` holds a needed one.
template <class Item>
void keep_needed(std::vector<Item>& items, const Columns& columns, const Columns& needed) {
  std::vector<Item> kept;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (contains(needed, columns[i])) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

Columns keep_needed_calls(std::vector<Call>& calls, const Columns& needed) {
  std::erase_if(calls, [&](const Call& call) { return !contains(needed, call.result); });
  Columns read;
  for (const Call& call : calls) read = united(std::move(read), columns_read(call));
  return read;
}

Columns read_by(const JoinKeys& keys, const Inequality& inequality) {
  return united(united(keys.left, keys.right), {inequality.left, inequality.right});
}

Columns read_by(const std::vector<Equality>& equalities) {
  Columns read;
  for (const Equality& equality : equalities) read = united(std::move(read), {equality.left, equality.right});
  return read;
}

Columns read_by(const Join& join) {
  Columns read = united(united(join.keys.left, join.keys.right), columns_in(join.conditions));
  if (!join.band) return read;
  return united(read, {join.band->point, join.band->low.value_or(join.band->point),
                       join.band->high.value_or(join.band->point)});
}

/// Whether the node gives its first input's rows as they are, as far as they are needed.
bool does_nothing(const Node& node, const Columns& needed) {
  return std::visit(
      Overloaded{
          [](const Extend& extend) { return extend.targets.empty() && extend.variants.size() == 1; },
          [](const RunningWindow& window) { return window.calls.empty(); },
          [](const FrameWindow& window) { return window.functions.empty(); },
          [&](const UserCall& call) { return !contains(needed, call.result); },
          [&](const Crossing& crossing) { return !contains(needed, crossing.result); },
          [&](const Nearest& nearest) { return !contains(needed, nearest.result); },
          [&](const Join& join) {
            const Node& right = *node.inputs[1];
            return join.kind == JoinKind::kInner && right.as<Clock>() != nullptr && read_by(join).empty() &&
                   only(right.columns, needed).empty();
          },
          [](const auto&) { return false; },
      },
      node.operation);
}

class Pruner {
 public:
  void visit(NodePtr& node, const Columns& needed) {
    const Columns read =
        std::visit([&](auto& operation) { return trim(operation, *node, needed); }, node->operation);
    if (does_nothing(*node, needed)) {
      node = std::move(node->inputs[0]);
      visit(node, needed);
      return;
    }
    node->columns = only(node->columns, needed);
    if (node->as<Clock>() != nullptr && node->columns.empty()) node->operation = Unit{};
    if (auto* aggregate = node->as<Aggregate>();
        aggregate != nullptr && aggregate->calls.empty() && !aggregate->global) {
      node->operation = Distinct{Columns(aggregate->keys)};
    }
    for (NodePtr& input : node->inputs) visit(input, united(node->columns, read));
  }

  const Columns& needed_of(const SharedPlan& shared) { return needed_of_shared_[&shared]; }

 private:
  // Each of these drops what the operation need not compute, and returns the columns that it then reads.
  static Columns trim(Scan& scan, const Node& node, const Columns& needed) {
    keep_needed(scan.sources, node.columns, needed);
    return {};
  }
  static Columns trim(Gate& gate, const Node&, const Columns&) { return {gate.time}; }
  static Columns trim(RangeStart&, const Node&, const Columns&) { return {}; }
  static Columns trim(Clock&, const Node&, const Columns&) { return {}; }
  static Columns trim(Crossing& crossing, const Node&, const Columns&) {
    return without(columns_in(*crossing.test), {Crossing::kTime});
  }
  static Columns trim(Nearest& nearest, const Node& node, const Columns& needed) {
    return trim(nearest.crossing, node, needed);
  }
  static Columns trim(Exchange& exchange, const Node&, const Columns&) { return exchange.key; }
  static Columns trim(Level&, const Node&, const Columns&) { return {}; }
  static Columns trim(UserCall& call, const Node&, const Columns&) { return call.arguments; }
  static Columns trim(Sessions& sessions, const Node&, const Columns&) {
    return united(sessions.partition, {sessions.time});
  }
  static Columns trim(Recursion& recursion, const Node&, const Columns&) {
    return united(recursion.sources[0], recursion.sources[1]);
  }
  static Columns trim(Unit&, const Node&, const Columns&) { return {}; }
  static Columns trim(Filter& filter, const Node&, const Columns&) { return columns_in(filter.conditions); }
  static Columns trim(Extend& extend, const Node&, const Columns& needed) {
    Columns read;
    for (auto& variant : extend.variants) {
      keep_needed(variant, extend.targets, needed);
      read = united(std::move(read), columns_in(variant));
    }
    extend.targets = only(extend.targets, needed);
    return read;
  }
  static Columns trim(Unnest& unnest, const Node&, const Columns&) { return unnest.lists; }
  static Columns trim(Lateral& lateral, const Node&, const Columns&) { return lateral.arguments; }
  static Columns trim(Union& branches, const Node& node, const Columns& needed) {
    Columns read;
    for (Columns& sources : branches.sources) {
      keep_needed(sources, node.columns, needed);
      read = united(std::move(read), sources);
    }
    return read;
  }
  static Columns trim(Join& join, const Node&, const Columns&) { return read_by(join); }
  static Columns trim(DeltaJoin& join, const Node&, const Columns&) {
    Columns read = united(read_by(join.equalities), columns_in(join.conditions));
    for (const DeltaJoin::Input& input : join.inputs)
      read = united(united(read, read_by(input.keys)), columns_in(input.conditions));
    return read;
  }

  static Columns trim(Threshold& join, const Node&, const Columns&) {
    return read_by(join.keys, join.inequality);
  }
  static Columns trim(AsofJoin& join, const Node&, const Columns&) {
    return united(read_by(join.keys, join.inequality), columns_of(join.ties));
  }
  static Columns trim(Distinct& distinct, const Node&, const Columns&) { return distinct.keys; }
  static Columns trim(Aggregate& aggregate, const Node&, const Columns& needed) {
    return united(aggregate.keys, keep_needed_calls(aggregate.calls, needed));
  }
  static Columns trim(TopN& top, const Node&, const Columns&) {
    return united(top.partition, columns_of(top.order));
  }
  static Columns trim(RunningWindow& window, const Node&, const Columns& needed) {
    return united(united(window.partition, columns_of(followed_by(window.order, window.ties))),
                  keep_needed_calls(window.calls, needed));
  }
  static Columns trim(FrameWindow& window, const Node&, const Columns& needed) {
    keep_needed(window.functions, window.results, needed);
    window.results = only(window.results, needed);
    Columns read = united(united(window.partition, columns_of(followed_by(window.order, window.ties))),
                          columns_in(window.functions));
    for (const Reach& reach : {window.behind, window.ahead}) {
      if (reach.unit == Reach::Unit::kRange) read.push_back(reach.bound);
    }
    return read;
  }
  Columns trim(Shared& shared, const Node& node, const Columns& needed) {
    keep_needed(shared.sources, node.columns, needed);
    ++shared.plan->readers;
    Columns& of_plan = needed_of_shared_[shared.plan.get()];
    of_plan = united(std::move(of_plan), shared.sources);
    return {};
  }
  static Columns trim(Recompute& part, const Node&, const Columns&) {
    Columns read;
    for (const Columns& columns : part.placeholder_columns) read = united(std::move(read), columns);
    return read;
  }

  std::map<const SharedPlan*, Columns> needed_of_shared_;
};

}  // namespace

void prune(Plan& plan) {
  Pruner pruner;
  pruner.visit(plan.root, plan.outputs);
  for (auto shared = plan.shared.rbegin(); shared != plan.shared.rend(); ++shared) {
    if ((*shared)->readers > 0) pruner.visit((*shared)->root, pruner.needed_of(**shared));
  }
  std::erase_if(plan.shared, [](const auto& shared) { return shared->readers == 0; });
}

}  // namespace deltaic::plan
