#include "plan/lower_join.hpp"

#include "plan/properties.hpp"

namespace deltaic::plan {
namespace {

using duckdb::ExpressionType;

bool keeps_unmatched_left(JoinKind kind) { return kind != JoinKind::kInner && kind != JoinKind::kSemi; }

std::optional<Comparison> across(const Node& node, const duckdb::Expression& condition) {
  return as_comparison_across(condition, node.inputs[0]->columns, node.inputs[1]->columns);
}

void drop_nulls(Builder& build, NodePtr& input, const Columns& columns) {
  for (const ColumnId column : columns) Builder::filter(input, is_not_null(build.ref(column)));
}

/// Keys match as by IS NOT DISTINCT FROM, so for `=` one side must have no NULLs. In a full join both keep
/// theirs, and a further key tells them apart.
void extract_keys(Builder& build, Node& node) {
  auto& join = *node.as<Join>();
  JoinKeys never_null;
  std::erase_if(join.conditions, [&](const Expr& condition) {
    const auto comparison = across(node, *condition);
    if (!comparison || !comparison->is_equality()) return false;
    join.keys.left.push_back(build.compute(node.inputs[0], comparison->left->Copy()));
    join.keys.right.push_back(build.compute(node.inputs[1], comparison->right->Copy()));
    if (comparison->type == ExpressionType::COMPARE_EQUAL) {
      never_null.left.push_back(join.keys.left.back());
      never_null.right.push_back(join.keys.right.back());
    }
    return true;
  });
  if (never_null.left.empty()) return;
  if (join.kind != JoinKind::kFull) {
    drop_nulls(build, node.inputs[1], never_null.right);
    if (!keeps_unmatched_left(join.kind)) drop_nulls(build, node.inputs[0], never_null.left);
    return;
  }
  Expr some_null;
  for (const ColumnId column : never_null.left)
    some_null = either(std::move(some_null), is_null(build.ref(column)));
  join.keys.left.push_back(build.compute(node.inputs[0], std::move(some_null)));
  join.keys.right.push_back(build.compute(node.inputs[1], constant(duckdb::Value::BOOLEAN(false))));
}

/// One side's expression, with the other side's bounds on it.
struct Bounds {
  bool point_on_left = false;
  const duckdb::Expression* point = nullptr;
  const duckdb::Expression* low = nullptr;
  const duckdb::Expression* high = nullptr;

  bool move_together() const {
    return low != nullptr && high != nullptr && monotone_base(*low).Equals(monotone_base(*high));
  }
  int worth() const { return int{low != nullptr} + int{high != nullptr} + int{move_together()}; }
};

bool is_moving(const Builder& build, const duckdb::Expression* bound) {
  const auto column = bound != nullptr ? as_column(*bound) : std::nullopt;
  return column && build.plan().columns[*column].is_moving;
}

/// Lists and structs are in order too, but format 1 kept no index by them.
bool can_order(const Node& join, const Comparison& comparison) {
  return !comparison.left->GetReturnType().IsNested() || join.inputs[1]->as<Clock>() != nullptr;
}

std::optional<Band> find_band(Builder& build, Node& node) {
  std::vector<Bounds> candidates;
  for (const Expr& condition : node.as<Join>()->conditions) {
    const auto comparison = across(node, *condition);
    if (!comparison || !comparison->is_inequality() || !can_order(node, *comparison)) continue;
    for (const bool on_left : {true, false}) {
      const Comparison turned = on_left ? *comparison : comparison->flipped();
      auto bounds = std::ranges::find_if(candidates, [&](const Bounds& known) {
        return known.point_on_left == on_left && known.point->Equals(*turned.left);
      });
      if (bounds == candidates.end()) bounds = candidates.insert(bounds, {on_left, turned.left});
      const duckdb::Expression*& bound = turned.left_is_greater() ? bounds->low : bounds->high;
      if (!is_moving(build, bound)) bound = turned.right;
    }
  }
  if (candidates.empty()) return std::nullopt;
  const Bounds best = std::ranges::max(candidates, {}, [&](const Bounds& bounds) {
    return std::pair(is_moving(build, bounds.low) || is_moving(build, bounds.high), bounds.worth());
  });
  Band band{.point_on_left = best.point_on_left, .bounds_move_together = best.move_together()};
  band.point = build.compute(node.inputs[best.point_on_left ? 0 : 1], best.point->Copy());
  NodePtr& bounded = node.inputs[best.point_on_left ? 1 : 0];
  if (best.low != nullptr) band.low = build.compute(bounded, best.low->Copy());
  if (best.high != nullptr) band.high = build.compute(bounded, best.high->Copy());
  for (const duckdb::Expression* bound : {best.low, best.high}) {
    if (is_moving(build, bound)) band.moving.push_back(as_column(*bound).value());
  }
  return band;
}

/// The join's one remaining condition, if that is an inequality between its sides.
std::optional<Comparison> sole_inequality(const Node& node) {
  const auto& conditions = node.as<Join>()->conditions;
  const auto comparison = conditions.size() == 1 ? across(node, *conditions[0]) : std::nullopt;
  return comparison && comparison->is_inequality() ? comparison : std::nullopt;
}

Inequality compute_sides(Builder& build, Node& node, const Comparison& comparison) {
  return {build.compute(node.inputs[0], comparison.left->Copy()),
          build.compute(node.inputs[1], comparison.right->Copy()), comparison.is_strict(),
          !comparison.left_is_greater()};
}

}  // namespace

void lower_join(Builder& build, Node& node) {
  auto& join = *node.as<Join>();
  extract_keys(build, node);
  if (join.kind == JoinKind::kSingle && is_unique_on(*node.inputs[1], join.keys.right))
    join.kind = JoinKind::kLeft;

  if (const auto comparison = sole_inequality(node); comparison && can_order(node, *comparison)) {
    Inequality sides = compute_sides(build, node, *comparison);
    if (gives_left_only(join.kind) && !is_unique_on(*node.inputs[1], join.keys.right)) {
      // Some right value is below a left one just when the least is.
      std::vector<Call> calls;
      calls.push_back(build.extreme(sides.right, sides.descending));
      sides.right = calls[0].result;
      build.group(node.inputs[1], join.keys.right, std::move(calls), false);
    }
    join.conditions[0] = compare(comparison->type, build.ref(sides.left), build.ref(sides.right));
  }
  join.band = find_band(build, node);
}

void lower_asof_join(Builder& build, Node& node) {
  extract_keys(build, node);
  const Inequality inequality = compute_sides(build, node, sole_inequality(node).value());
  drop_nulls(build, node.inputs[1], {inequality.right});
  const Join join = std::move(*node.as<Join>());
  node.operation = AsofJoin{join.kind, join.keys, inequality};
}

void use_threshold(Node& node) {
  const auto* join = node.as<Join>();
  if (join == nullptr || !join->band || join->look_up ||
      (join->kind != JoinKind::kInner && !gives_left_only(join->kind)))
    return;
  auto comparison = sole_inequality(node);
  if (!comparison) return;
  JoinKeys keys = join->keys;
  const auto is_threshold = [&](const Node& input, const Columns& key) {
    return only(input.columns, node.columns).empty() && is_unique_on(input, key);
  };
  if (!is_threshold(*node.inputs[1], keys.right)) {
    if (join->kind != JoinKind::kInner || !is_threshold(*node.inputs[0], keys.left)) return;
    std::swap(node.inputs[0], node.inputs[1]);
    std::swap(keys.left, keys.right);
    comparison = comparison->flipped();
  }
  const Inequality inequality{as_column(*comparison->left).value(), as_column(*comparison->right).value(),
                              comparison->is_strict(), !comparison->left_is_greater()};
  node.operation =
      Threshold{join->kind == JoinKind::kInner ? JoinKind::kSemi : join->kind, keys, inequality, join->mark};
}

}  // namespace deltaic::plan
