#include "plan/recursion_end.hpp"

#include <duckdb/planner/operator/logical_cteref.hpp>

#include "plan/clock.hpp"
#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

/// Adds to `own` the columns that hold a value of the CTE. False if any operator could make new ones of
/// those.
bool only_copies(duckdb::LogicalOperator& op, duckdb::TableIndex cte, duckdb::column_binding_set_t& own) {
  using enum duckdb::LogicalOperatorType;
  const std::size_t known = own.size();
  if (!std::ranges::all_of(op.children, [&](const auto& child) { return only_copies(*child, cte, own); }))
    return false;
  const auto columns = op.GetColumnBindings();
  if (op.type == LOGICAL_CTE_REF && op.Cast<duckdb::LogicalCTERef>().cte_index == cte) {
    own.insert(columns.begin(), columns.end());
    return true;
  }
  if (own.size() == known) return true;
  if (op.type != LOGICAL_PROJECTION) {
    return op.type == LOGICAL_FILTER || op.type == LOGICAL_DISTINCT || op.type == LOGICAL_CROSS_PRODUCT ||
           op.type == LOGICAL_COMPARISON_JOIN || op.type == LOGICAL_ANY_JOIN;
  }
  const auto is_own = [&](const duckdb::Expression& part) {
    return as_column(part) && own.contains(part.Cast<duckdb::BoundColumnRefExpression>().Binding());
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!any_part(*op.expressions[i], is_own)) continue;
    if (!is_own(*op.expressions[i])) return false;
    own.insert(columns[i]);
  }
  return true;
}

/// What lies between the top of a recursive term and its `Level`.
struct TermPath {
  /// False unless each row of a level goes up to `node` by itself.
  bool trace(const Node& node, std::size_t number) {
    if (const auto* found = node.as<Level>(); found != nullptr && found->number == number) level = found;
    if (node.inputs.empty()) return level != nullptr;
    if (const auto* join = node.as<Join>()) {
      const bool holds =
          join->kind != JoinKind::kFull &&
          (trace(*node.inputs[0], number) ||
           (level == nullptr && join->kind == JoinKind::kInner && trace(*node.inputs[1], number)));
      if (holds) tested = united(tested, columns_in(join->conditions));
      return holds;
    }
    const auto* filter = node.as<Filter>();
    const auto* extend = node.as<Extend>();
    if ((filter == nullptr && (extend == nullptr || extend->variants.size() != 1)) ||
        !trace(*node.inputs[0], number))
      return false;
    if (filter != nullptr) tested = united(tested, columns_in(filter->conditions));
    for (std::size_t i = 0; extend != nullptr && i < extend->targets.size(); ++i)
      computed[extend->targets[i]] = extend->variants[0][i].get();
    return true;
  }

  /// Whether the column is that of the level at this place, plus a constant.
  bool counts(ColumnId column, std::size_t place) const {
    const auto found = computed.find(column);
    if (found == computed.end() || !has_operands(*found->second, "+", 2) ||
        !found->second->GetReturnType().IsIntegral())
      return false;
    const duckdb::Value* step = known_value(operand_of(*found->second, 1));
    return step != nullptr && step->GetValue<double>() != 0 &&
           as_column(operand_of(*found->second, 0)) == level->columns[place];
  }

  const Level* level = nullptr;
  Columns tested;
  std::map<ColumnId, const duckdb::Expression*> computed;
};

}  // namespace

bool is_sure_to_end(duckdb::LogicalRecursiveCTE& cte) {
  duckdb::column_binding_set_t own;
  return !cte.union_all && only_copies(*cte.children[1], cte.table_index, own);
}

std::optional<Recursion::Steering> find_steering(const Plan& plan, const Recursion& recursion,
                                                 const Node& term) {
  TermPath path;
  if (!path.trace(term, recursion.number)) return std::nullopt;
  Recursion::Steering steering;
  for (std::size_t i = 0; i < path.tested.size(); ++i) {
    const ColumnId column = path.tested[i];
    if (path.computed.contains(column)) {
      path.tested = united(path.tested, columns_in(*path.computed.at(column)));
    } else if (contains(path.level->columns, column)) {
      if (!equal_means_identical(plan.type(column))) return std::nullopt;
      const std::size_t place = steering.columns.emplace_back(position_of(path.level->columns, column));
      path.tested = united(path.tested, {recursion.sources[1][place]});
    }
  }
  if (!recursion.is_distinct) return steering;
  for (std::size_t place = 0; place + 1 < recursion.columns.size(); ++place) {
    if (path.counts(recursion.sources[1][place], place)) steering.counter = place;
  }
  return steering.counter ? std::optional(steering) : std::nullopt;
}

}  // namespace deltaic::plan
