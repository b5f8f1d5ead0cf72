#include "plan/properties.hpp"
#include "plan/equal_columns.hpp"

namespace deltaic::plan {
namespace {

/// The sources of those of `outputs` that are among `columns`.
template <class Source>
std::vector<Source> sources_of(const Columns& columns, const Columns& outputs,
                               const std::vector<Source>& sources) {
  std::vector<Source> found;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (contains(columns, outputs[i])) found.push_back(sources[i]);
  }
  return found;
}

bool scan_is_unique_on(const Node& node, const Scan& scan, const Columns& columns) {
  const store::Definition& table = *scan.table->definition;
  const auto known = sources_of(columns, node.columns, scan.sources);
  return table.has_reliable_key() && std::ranges::all_of(table.primary_key, [&](std::size_t column) {
           return std::ranges::find(known, column) != known.end();
         });
}

bool join_is_unique_on(const Node& node, const Join& join, const Columns& columns) {
  const Node& left = *node.inputs[0];
  const Node& right = *node.inputs[1];
  switch (join.kind) {
    case JoinKind::kFull:
      return false;
    case JoinKind::kInner:
      if (is_unique_on(right, columns) && is_unique_on(left, united(columns, join.keys.left))) return true;
      [[fallthrough]];
    case JoinKind::kLeft:
      return is_unique_on(left, columns) && is_unique_on(right, united(columns, join.keys.right));
    default:
      return is_unique_on(left, columns);
  }
}

/// Once the columns determine an inner input's row, they determine all that is equal to its columns.
bool delta_join_is_unique_on(const Node& node, const DeltaJoin& join, Columns columns) {
  const std::vector<EqualSet> sets = equal_sets(join.equalities);
  std::set<std::size_t> determined;
  for (std::size_t before = SIZE_MAX; std::exchange(before, determined.size()) != determined.size();) {
    for (const EqualSet& equal : sets) {
      if (!only(equal.columns, columns).empty()) columns = united(columns, equal.columns);
    }
    for (std::size_t i = 0; i < join.inputs.size(); ++i) {
      if (join.inputs[i].kind != JoinKind::kInner || determined.contains(i) ||
          !is_unique_on(*node.inputs[i], columns))
        continue;
      determined.insert(i);
      columns = united(columns, node.inputs[i]->columns);
    }
  }
  for (std::size_t i = 0; i < join.inputs.size(); ++i) {
    for (const Equality& key : join.inputs[i].keys) columns.push_back(key.right);
    if (join.inputs[i].kind == JoinKind::kInner && !determined.contains(i)) return false;
    if (join.inputs[i].kind == JoinKind::kLeft && !is_unique_on(*node.inputs[i], columns)) return false;
  }
  return true;
}

}  // namespace

bool is_unique_on(const Node& node, const Columns& columns) {
  const auto like_input = [&] { return is_unique_on(*node.inputs[0], columns); };
  return std::visit(
      Overloaded{
          [&](const Scan& scan) { return scan_is_unique_on(node, scan, columns); },
          [&](const Unit&) { return true; },
          [&](const RangeStart&) { return true; },
          [&](const Clock&) { return true; },
          [&](const UserCall&) { return like_input(); },
          [&](const Crossing&) { return like_input(); },
          [&](const Nearest&) { return like_input(); },
          [&](const Sessions&) { return like_input(); },
          [&](const Recursion& recursion) {
            return recursion.is_distinct &&
                   contains_all(united(columns, {recursion.columns.back()}), recursion.columns);
          },
          [&](const Exchange& exchange) { return !exchange.is_reduced && like_input(); },
          [&](const Filter&) { return like_input(); },
          [&](const Extend& extend) { return extend.variants.size() == 1 && like_input(); },
          [&](const Join& join) { return join_is_unique_on(node, join, columns); },
          [&](const DeltaJoin& join) { return delta_join_is_unique_on(node, join, columns); },
          [&](const Threshold&) { return like_input(); },
          [&](const AsofJoin&) { return like_input(); },
          [&](const Distinct& distinct) { return contains_all(columns, distinct.keys); },
          [&](const Aggregate& aggregate) { return contains_all(columns, aggregate.keys); },
          [&](const TopN& top) {
            return (top.limit <= 1 && !top.with_ties && contains_all(columns, top.partition)) || like_input();
          },
          [&](const RunningWindow&) { return like_input(); },
          [&](const FrameWindow&) { return like_input(); },
          [&](const Shared& shared) {
            return is_unique_on(*shared.plan->root, sources_of(columns, node.columns, shared.sources));
          },
          [&](const auto&) { return false; },
      },
      node.operation);
}

std::vector<std::size_t> implied_key(const Plan& plan) {
  Columns key = united({}, plan.outputs);
  if (!is_unique_on(*plan.root, key)) return {};
  for (std::size_t i = key.size(); i-- > 0;) {
    if (Columns fewer = without(key, {key[i]}); is_unique_on(*plan.root, fewer)) key = std::move(fewer);
  }
  std::vector<std::size_t> places;
  for (const ColumnId column : key) places.push_back(position_of(plan.outputs, column));
  return places;
}

namespace {

bool keeps_its_rows(const Node& node, bool views_do) {
  const auto like_inputs = [&] {
    return std::ranges::all_of(node.inputs,
                               [&](const NodePtr& input) { return keeps_its_rows(*input, views_do); });
  };
  return std::visit(
      Overloaded{
          [&](const Scan& scan) {
            const store::Kind& kind = scan.table->definition->kind;
            return scan.is_stream || (kind.is_append_only() && kind.timing().expire_after == 0) ||
                   (views_do && kind.is<store::View>());
          },
          [&](const Join& join) {
            return join.look_up ||
                   ((join.kind == JoinKind::kInner || join.kind == JoinKind::kSemi) && like_inputs());
          },
          [&](const DeltaJoin& join) {
            const auto only_adds = [](JoinKind kind) {
              return kind == JoinKind::kInner || kind == JoinKind::kSemi;
            };
            return std::ranges::all_of(join.inputs, only_adds, &DeltaJoin::Input::kind) && like_inputs();
          },
          [&](const AsofJoin& join) { return join.look_up.has_value(); },
          [&](const Gate&) { return true; },
          [&](const Sessions& sessions) { return sessions.frontier.has_value(); },
          [&](const Shared& shared) { return keeps_its_rows(*shared.plan->root, views_do); },
          [&](const Recompute& part) { return part.reason.empty(); },
          [&]<class T>(const T&) {
            constexpr bool kMonotone =
                std::is_same_v<T, Unit> || std::is_same_v<T, Filter> || std::is_same_v<T, Extend> ||
                std::is_same_v<T, Unnest> || std::is_same_v<T, Lateral> || std::is_same_v<T, Union> ||
                std::is_same_v<T, Distinct> || std::is_same_v<T, UserCall> || std::is_same_v<T, Exchange>;
            return kMonotone && like_inputs();
          },
      },
      node.operation);
}

}  // namespace

bool is_append_only(const Node& node) { return keeps_its_rows(node, false); }

bool grows_with_its_views(const Node& node) { return keeps_its_rows(node, true); }

}  // namespace deltaic::plan
