#include "plan/planner.hpp"

#include <set>

#include <duckdb/planner/operator/logical_get.hpp>
#include "plan/continuity.hpp"
#include "plan/cut.hpp"
#include "plan/join_chains.hpp"
#include "plan/join_groups.hpp"
#include "plan/laterals.hpp"
#include "plan/lift.hpp"
#include "plan/lower_join.hpp"
#include "plan/prune.hpp"
#include "plan/row_labels.hpp"
#include "plan/share_indexes.hpp"
#include "plan/simplify.hpp"
#include "plan/translator.hpp"
#include "sql/binding.hpp"
#include "sql/scan_function.hpp"

namespace deltaic::plan {
namespace {

Relation whole_query(Builder& build, const BoundQuery& query, const std::string& function) {
  Columns columns;
  for (const auto& type : query.types) columns.push_back(build.add_column(type));
  Recompute part{
      .query = query.text,
      .results = columns,
      .is_volatile = true,
      .reason = function + "() can give another value on each run, and DuckDB needs it to bind the query"};
  return {std::make_unique<Node>(Node{std::move(part), {}, columns}), columns};
}

/// Without bounds `bitstring_agg` takes them from statistics, which say nothing of the rows to come.
void refuse_calls_on_statistics(const Plan& plan) {
  const auto check_function = [](const duckdb::BoundAggregateFunction& function) {
    if (function.GetName() != "bitstring_agg" || !function.GetCallbacks().HasStatisticsCallback()) return;
    throw QueryError(
        "bitstring_agg needs bounds in a materialized view, since later rows can lie outside today's; write "
        "bitstring_agg(value, least, greatest)");
  };
  plan.for_each_node([&](const Node& node) {
    if (const auto* aggregate = node.as<Aggregate>()) {
      for (const Call& call : aggregate->calls) {
        if (call.function) check_function(call.function->Cast<duckdb::BoundAggregateExpression>().Function());
      }
    } else if (const auto* window = node.as<FrameWindow>()) {
      for (const Expr& call : window->functions) {
        if (const auto& function = call->Cast<duckdb::BoundWindowExpression>().AggregateFunction())
          check_function(*function);
      }
    }
  });
}

/// A view that cannot be rebuilt keeps the rows that it joins: they may leave their tables, or must be met as
/// they once were.
bool can_read_again(const std::vector<store::ObjectId>& inputs, const store::Transaction& transaction,
                    const store::Kind& kind) {
  return kind.is<store::View>() && kind.refreshing().ivm &&
         std::ranges::all_of(inputs, [&](store::ObjectId id) {
           const store::ObjectPtr input = transaction.get(id);
           return input->kind().keeps_rows() && !input->contents.timeline.has_dropped_rows;
         });
}

/// Adds the nodes from `node` down to the first scan of the input, each with the side that leads there.
bool find_path_to(store::ObjectId input, Node& node, std::vector<std::pair<Node*, std::size_t>>& path) {
  path.emplace_back(&node, 0);
  if (const auto* scan = node.as<Scan>(); scan != nullptr && scan->table->id == input) return true;
  for (std::size_t side = 0; side < node.inputs.size(); ++side) {
    path.back().second = side;
    if (find_path_to(input, *node.inputs[side], path)) return true;
  }
  path.pop_back();
  return false;
}

}  // namespace

Plan make_plan(duckdb::ClientContext& context, BoundQuery& query, const store::Transaction& transaction,
               const store::Kind& kind, Choices& choices, Statistics& statistics) {
  Plan plan;
  Builder build(plan, context);
  std::vector<store::ObjectId> tables;
  if (query.root) sql::add_scanned_tables(*query.root, tables);
  const bool can_rebuild = query.root && can_read_again(tables, transaction, kind);
  Relation result = query.folded_clock
                        ? whole_query(build, query, *query.folded_clock)
                        : Translator(build, query, transaction, kind, can_rebuild).translate(query.root);
  for (std::size_t i = 0; i < query.types.size(); ++i) {
    plan.outputs.push_back(
        build.compute(result.node, build.cast(build.ref(result.columns[i]), query.types[i])));
  }
  plan.root = std::move(result.node);

  plan.for_each_node([](NodePtr& node) { recognize_top_n(node, false); });
  plan.for_each_node(filter_before_labels);
  if (can_rebuild || !query.is_of_format_1)
    plan.for_each_node([&](NodePtr& node) { apply_to_outer_rows(build, node); });
  if (can_rebuild) plan.for_each_node(drop_needless_pairs);
  lift_calls(build);
  // In a continuous table, a semi join's place decides when a row meets a look-up.
  if (!kind.is<store::ContinuousTable>()) plan.for_each_node(push_down_semi_join);
  plan.can_read_again = can_read_again(inputs_of(plan), transaction, kind);
  Guesses guesses(context, transaction, statistics, choices.guesses);
  const bool reads_shards = scans_split_object(plan);
  if (reads_shards) plan.why_uncut = why_not_cut(plan, kind);
  plan.can_read_again &= plan.why_uncut.empty();
  // Any other view must keep the plan that its state was stored for, perhaps by an earlier release.
  if (plan.can_read_again) {
    plan.for_each_node([](NodePtr& node) { recognize_top_n(node, true); });
    if (reads_shards) cut_plan(build, guesses, transaction.member(), choices);
    group_joins(build);
  }
  order_joins(build, choices.join_order, [&](const ColumnInfo& column) {
    return statistics.distinct_values(transaction, *column.table, column.table_column);
  });
  plan.for_each_node(drop_needless_distinct);
  if (kind.is<store::ContinuousTable>()) make_continuous(build, transaction);
  prune(plan);
  plan.for_each_node([&](NodePtr& node) { label_by_hash(build, node); });
  if (reads_shards) finish_cut(build);
  if (kind.refreshing().ivm) refuse_calls_on_statistics(plan);
  if (kind.refreshing().range > 0 && (query.folded_clock || watermarks_followed(plan).empty())) {
    throw QueryError(query.folded_clock
                         ? "range cannot be used with this use of " + *query.folded_clock + "()"
                         : "range needs a query that reads a table with an event_time");
  }
  plan.for_each_node([](NodePtr& node) { use_threshold(*node); });
  // A continuous table drops an index's entries by what its one reader still needs.
  if (!kind.is<store::ContinuousTable>()) share_indexes(build);
  plan_chains(build, guesses);
  return plan;
}

bool make_look_ups(Plan& plan, store::ObjectId input) {
  std::vector<std::pair<Node*, std::size_t>> path;
  const auto goes_row_by_row = [](const std::pair<Node*, std::size_t>& step) {
    const Node& node = *step.first;
    if (const auto* join = node.as<Join>())
      return join->kind == JoinKind::kInner || (join->kind != JoinKind::kFull && step.second == 0);
    return node.inputs.empty() || node.as<Filter>() != nullptr || node.as<Extend>() != nullptr ||
           node.as<Unnest>() != nullptr || node.as<UserCall>() != nullptr;
  };
  if (!find_path_to(input, *plan.root, path) || !std::ranges::all_of(path, goes_row_by_row)) return false;
  for (const auto& [node, side] : path) {
    if (auto* join = node->as<Join>()) join->look_up = 1 - side;
  }
  path.back().first->as<Scan>()->is_stream = true;
  return true;
}

std::vector<store::ObjectId> inputs_of(const Plan& plan) {
  std::set<store::ObjectId> inputs;
  plan.for_each_node([&](const Node& node) {
    if (const auto* scan = node.as<Scan>()) inputs.insert(scan->table->id);
    if (const auto* part = node.as<Recompute>()) inputs.insert(part->tables.begin(), part->tables.end());
  });
  return {inputs.begin(), inputs.end()};
}

std::set<std::pair<store::ObjectId, std::size_t>> columns_read(const Plan& plan,
                                                               const store::Transaction& transaction) {
  std::set<std::pair<store::ObjectId, std::size_t>> read;
  const auto add = [&](const store::Object& table, const std::vector<std::size_t>& columns) {
    for (const std::size_t id : table.column_ids(columns)) read.emplace(table.id, id);
  };
  const std::function<void(const duckdb::LogicalOperator&)> add_scans =
      [&](const duckdb::LogicalOperator& op) {
        for (const auto& child : op.children) add_scans(*child);
        if (op.type != duckdb::LogicalOperatorType::LOGICAL_GET) return;
        const auto& get = op.Cast<duckdb::LogicalGet>();
        if (get.function.GetName() != sql::kScanFunctionName) return;
        for (const auto& column : get.GetColumnIds())
          add(*transaction.get(get.bind_data->Cast<sql::ScanData>().table->id()), {column.GetPrimaryIndex()});
      };
  plan.for_each_node([&](const Node& node) {
    if (const auto* scan = node.as<Scan>()) add(*scan->table, scan->sources);
    if (const auto* part = node.as<Recompute>(); part != nullptr && part->part) add_scans(*part->part);
  });
  return read;
}

std::set<store::ObjectId> watermarks_followed(const Plan& plan) {
  std::set<store::ObjectId> tables = plan.continuity ? plan.continuity->streams : std::set<store::ObjectId>();
  plan.for_each_node([&](const Node& node) {
    if (const auto* start = node.as<RangeStart>()) tables.insert(start->table);
  });
  return tables;
}

std::vector<const Recompute*> recomputed_parts(const Plan& plan) {
  std::vector<const Recompute*> parts;
  plan.for_each_node([&](const Node& node) {
    const auto* part = node.as<Recompute>();
    if (part != nullptr && !part->reason.empty()) parts.push_back(part);
  });
  return parts;
}

}  // namespace deltaic::plan
