#include <duckdb/optimizer/column_binding_replacer.hpp>

#include "plan/lift.hpp"
#include "plan/order_observers.hpp"
#include "plan/translator.hpp"
#include "sql/binding.hpp"
#include "sql/scan_function.hpp"

namespace deltaic::plan {
namespace {

using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

/// Whether the operator streams rows that may never end, so that only a `LIMIT` above it stops it.
bool may_be_endless(const LogicalOperator& op) {
  switch (op.type) {
    case LogicalOperatorType::LOGICAL_RECURSIVE_CTE:
      return true;
    case LogicalOperatorType::LOGICAL_GET:
      return op.children.empty() && is_pure_table_function(op.Cast<duckdb::LogicalGet>());
    case LogicalOperatorType::LOGICAL_PROJECTION:
    case LogicalOperatorType::LOGICAL_FILTER:
      return may_be_endless(*op.children[0]);
    default:
      return false;
  }
}

/// Whether the operator gives its rows in an order that the query asked for.
bool is_ordered(const LogicalOperator& op) {
  switch (op.type) {
    case LogicalOperatorType::LOGICAL_ORDER_BY:
      return true;
    case LogicalOperatorType::LOGICAL_GET:
      return op.children.empty() && is_pure_table_function(op.Cast<duckdb::LogicalGet>());
    case LogicalOperatorType::LOGICAL_PROJECTION:
    case LogicalOperatorType::LOGICAL_FILTER:
    case LogicalOperatorType::LOGICAL_LIMIT:
      return is_ordered(*op.children[0]);
    default:
      return false;
  }
}

/// Adds a last column, `row_number() OVER ()`.
void number_rows(duckdb::unique_ptr<LogicalOperator>& op, duckdb::Binder& binder) {
  auto window = duckdb::make_uniq<duckdb::LogicalWindow>(binder.GenerateTableIndex());
  window->expressions.push_back(bound_row_number(binder.context));
  window->AddChild(std::move(op));
  window->ResolveOperatorTypes();
  op = std::move(window);
}

/// Whether the part is better off running this operator too. Its rows may have an order, which an index would
/// lose; or it may only read a table or a function, whose rows need no second copy.
bool belongs_to_part(const LogicalOperator& op) {
  switch (op.type) {
    case LogicalOperatorType::LOGICAL_ORDER_BY:
    case LogicalOperatorType::LOGICAL_DUMMY_SCAN:
    case LogicalOperatorType::LOGICAL_CHUNK_GET:
    case LogicalOperatorType::LOGICAL_RECURSIVE_CTE:
      return true;
    case LogicalOperatorType::LOGICAL_GET:
      return op.children.empty() || belongs_to_part(*op.children[0]);
    case LogicalOperatorType::LOGICAL_PROJECTION:
    case LogicalOperatorType::LOGICAL_FILTER:
    case LogicalOperatorType::LOGICAL_LIMIT:
    case LogicalOperatorType::LOGICAL_EXPRESSION_GET:
      return belongs_to_part(*op.children[0]);
    default:
      return false;
  }
}

/// Notes what an operator of the part reads by itself.
void note_sources(LogicalOperator& op, Recompute& part) {
  if (!varies_only_by_user_functions(op)) part.is_volatile = true;
  if (op.type != LogicalOperatorType::LOGICAL_GET) return;
  const auto& get = op.Cast<duckdb::LogicalGet>();
  if (const auto table = sql::scanned_table(get)) {
    part.tables.push_back(*table);
  } else if (!is_pure_table_function(get)) {
    part.is_volatile = true;
  }
}

}  // namespace

bool is_constant(const duckdb::LogicalLimit& limit) {
  return std::ranges::all_of(std::array{limit.limit_val.Type(), limit.offset_val.Type()}, [](auto type) {
    return type == duckdb::LimitNodeType::UNSET || type == duckdb::LimitNodeType::CONSTANT_VALUE;
  });
}

bool is_plain_asof(const duckdb::LogicalComparisonJoin& join) {
  std::size_t inequalities = 0;
  for (const auto& condition : join.conditions) {
    if (!condition.IsComparison()) return false;
    const Comparison comparison{condition.GetComparisonType(), nullptr, nullptr};
    if (!comparison.is_equality() && !comparison.is_inequality()) return false;
    inequalities += comparison.is_inequality() ? 1 : 0;
  }
  return inequalities == 1 &&
         (join.join_type == duckdb::JoinType::INNER || join.join_type == duckdb::JoinType::LEFT);
}

bool is_pure_table_function(const duckdb::LogicalGet& get) {
  const auto& name = get.function.GetName();
  return std::ranges::any_of(std::array{"range", "generate_series", "unnest", "repeat", "repeat_row",
                                        "json_each", "json_tree", kInputAtHead},
                             [&](const char* pure) { return name == pure; });
}

std::optional<std::string> why_recomputed(LogicalOperator& op) {
  switch (op.type) {
    case LogicalOperatorType::LOGICAL_GET: {
      const auto& get = op.Cast<duckdb::LogicalGet>();
      if (sql::scanned_table(get)) return std::nullopt;
      if (is_pure_table_function(get) && !get.children.empty() && !get.table_filters.HasFilters() &&
          get.projection_ids.empty()) {
        return std::nullopt;
      }
      if (get.function.GetName() == sql::kScanFunctionName) return "it reads a table AT a version";
      return get.function.GetName() + "() does not report its changes; load its rows into a table";
    }
    case LogicalOperatorType::LOGICAL_LIMIT: {
      const auto& limit = op.Cast<duckdb::LogicalLimit>();
      if (may_be_endless(*op.children[0])) return "its LIMIT ends a recursive CTE or a series";
      if (is_constant(limit)) return std::nullopt;
      return "its LIMIT or OFFSET is not a constant number of rows";
    }
    case LogicalOperatorType::LOGICAL_ASOF_JOIN:
      if (is_plain_asof(op.Cast<duckdb::LogicalComparisonJoin>())) return std::nullopt;
      return "its ASOF join is not an inner or left join on equalities and one inequality";
    default:
      return std::nullopt;
  }
}

std::optional<std::string> Translator::why_varying(LogicalOperator& op) const {
  const auto function = volatile_function_in(
      op, can_lift_from(op, is_plain_view_) ? Tolerated{is_plain_view_, true} : Tolerated{});
  if (!function) return std::nullopt;
  if (!varies_only_by_user_functions(op)) return *function + "() can give another value on each run";
  return is_plain_view_ ? "a function of yours is called in a lambda or under TRY"
                        : "a function of yours is called in a lambda, under TRY, or on both sides of a join "
                          "that is not inner";
}

/// Whether every CTE that the operator reads is defined inside it, or is already ours.
bool Translator::stands_alone(const LogicalOperator& op, std::vector<duckdb::TableIndex> defined) const {
  if (op.type == LogicalOperatorType::LOGICAL_DELIM_GET) return false;
  if (op.type == LogicalOperatorType::LOGICAL_CTE_REF) {
    const duckdb::TableIndex cte = op.Cast<duckdb::LogicalCTERef>().cte_index;
    return ctes_.contains(cte.index) || std::ranges::find(defined, cte) != defined.end();
  }
  if (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE ||
      op.type == LogicalOperatorType::LOGICAL_RECURSIVE_CTE) {
    defined.push_back(op.Cast<duckdb::LogicalCTE>().table_index);
  }
  return std::ranges::all_of(op.children, [&](const Owner& child) { return stands_alone(*child, defined); });
}

/// Makes whatever we can maintain below `op` an input of `node`, and leaves a placeholder in the part.
void Translator::cut_inputs(LogicalOperator& op, Node& node) {
  auto& part = *node.as<Recompute>();
  note_sources(op, part);
  for (Owner& child : op.children) {
    // DuckDB knows nothing of a view's range, so with one the part scans no table itself.
    if ((range_ == 0 && belongs_to_part(*child)) || !stands_alone(*child)) {
      cut_inputs(*child, node);
      continue;
    }
    const duckdb::TableIndex index = binder_.GenerateTableIndex();
    const Types types = child->types;
    duckdb::ColumnBindingReplacer replacer;
    for (const auto& binding : child->GetColumnBindings()) {
      const duckdb::ProjectionIndex position(replacer.replacement_bindings.size());
      replacer.replacement_bindings.emplace_back(binding, duckdb::ColumnBinding(index, position));
    }
    Relation input = translate(child);
    child = duckdb::make_uniq<duckdb::LogicalColumnDataGet>(
        index, types,
        duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types));
    replacer.VisitOperator(*part.part);
    part.placeholders.push_back(index);
    part.placeholder_columns.push_back(input.columns);
    node.inputs.push_back(std::move(input.node));
  }
}

Relation Translator::recompute(Owner& op, std::string reason) {
  // A job meets the rows of a recursion as a plain run does.
  const bool keeps_levels =
      has_row_order_ && can_rebuild_ && op->type == LogicalOperatorType::LOGICAL_RECURSIVE_CTE;
  const bool numbered = order_shows_ && (is_ordered(*op) || keeps_levels);
  if (numbered) number_rows(op, binder_);
  const Columns columns = add_columns(op->types);
  auto node = std::make_unique<Node>(Node{Recompute{.part = std::move(op), .results = columns}, {}, columns});
  auto& part = *node->as<Recompute>();
  cut_inputs(*part.part, *node);
  if (part.is_volatile || !part.tables.empty() || !node->inputs.empty()) part.reason = std::move(reason);
  if (!numbered) return {std::move(node), columns};
  return {std::move(node), {columns.begin(), columns.end() - 1}, {{columns.back()}}};
}

}  // namespace deltaic::plan
