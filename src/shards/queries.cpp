// A plain query, or the reading half of a write, is cut as a view is. The shards get the largest parts that
// read split objects, and that every member can run. DuckDB does the rest at the head.
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>

#include "plan/translator.hpp"
#include "shards/head.hpp"
#include "shards/query_parts.hpp"
#include "sql/binding.hpp"
#include "sql/errors.hpp"
#include "sql/scan_function.hpp"

namespace deltaic::shards {
namespace {

using duckdb::LogicalOperator;
using enum duckdb::LogicalOperatorType;

/// Rows that the caller has handed in go to every shard with the plan.
constexpr std::size_t kMostRowsSent = 200'000;

class PartFinder {
 public:
  PartFinder(duckdb::Binder& binder, const store::Transaction& transaction)
      : binder_(binder), transaction_(transaction) {}

  bool reads_shards(const LogicalOperator& op) const {
    const store::ObjectPtr table = table_of(op);
    return (table && table->is_on_shards()) ||
           std::ranges::any_of(op.children, [&](const Owner& child) { return reads_shards(*child); });
  }

  /// Whatever `repeats`, as in a recursion, takes no input from the head.
  void cut(Owner& op, Owner& root, bool repeats = false) {
    if (!reads_shards(*op)) return;
    // The order of a top-N's few rows is restored at the head.
    const bool is_top_n = op->type == LOGICAL_LIMIT && op->children[0]->type == LOGICAL_ORDER_BY &&
                          !op->children[0]->HasProjectionMap();
    Owner* input = repeats ? nullptr : input_at_head(*op);
    if (!can_run_anywhere(*op, {}, input) || (has_order(*op) && !is_top_n)) {
      if (op->type == LOGICAL_FILTER) sink_portable_conditions(*op);
      for (Owner& child : op->children) cut(child, root, repeats || op->type == LOGICAL_RECURSIVE_CTE);
      return;
    }
    if (!is_top_n) return replace(op, root, input);
    duckdb::vector<duckdb::BoundOrderByNode> orders;
    for (const auto& key : op->children[0]->Cast<duckdb::LogicalOrder>().orders) orders.push_back(key.Copy());
    auto order = duckdb::make_uniq<duckdb::LogicalOrder>(std::move(orders));
    order->AddChild(std::move(op));
    op = std::move(order);
    replace(op->children[0], root, input);
  }

 private:
  store::ObjectPtr table_of(const LogicalOperator& op) const {
    const auto id = op.type == LOGICAL_GET ? sql::scanned_table(op.Cast<duckdb::LogicalGet>()) : std::nullopt;
    return id ? transaction_.get(*id) : nullptr;
  }

  static bool has_order(const LogicalOperator& op) {
    const bool loses_order = op.type == LOGICAL_AGGREGATE_AND_GROUP_BY || op.type == LOGICAL_COMPARISON_JOIN;
    return op.type == LOGICAL_ORDER_BY ||
           (!loses_order &&
            std::ranges::any_of(op.children, [](const Owner& child) { return has_order(*child); }));
  }

  static bool has_portable_expressions(LogicalOperator& op) {
    bool is_so = !plan::volatile_function_in(op);
    duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](plan::Expr* expression) {
      // Without bounds, that aggregate takes them from DuckDB's statistics.
      is_so &=
          !(*expression)->HasParameter() && (*expression)->GetReturnType().id() != duckdb::LogicalTypeId::BIT;
    });
    return is_so;
  }

  /// Gives those of a filter's conditions that any member can test a filter of their own below it.
  static void sink_portable_conditions(LogicalOperator& filter) {
    auto below = duckdb::make_uniq<duckdb::LogicalFilter>();
    duckdb::vector<plan::Expr> staying;
    for (plan::Expr& condition : filter.expressions) {
      duckdb::LogicalFilter alone(condition->Copy());
      (has_portable_expressions(alone) ? below->expressions : staying).push_back(condition->Copy());
    }
    if (below->expressions.empty() || staying.empty()) return;
    filter.expressions = std::move(staying);
    below->AddChild(std::move(filter.children[0]));
    filter.children[0] = std::move(below);
  }

  static bool stands_alone(const LogicalOperator& op) {
    return op.type != LOGICAL_CTE_REF && op.type != LOGICAL_DELIM_GET &&
           std::ranges::all_of(op.children, [](const Owner& child) { return stands_alone(*child); });
  }

  /// A side of a join that only the head can read, and that had better go to the split side than the other
  /// way round.
  Owner* input_at_head(LogicalOperator& op) const {
    // It is likely the wider one, too.
    constexpr std::size_t kTimesSmaller = 4;
    const auto rows = [&](std::size_t side) {
      return op.children[side]->EstimateCardinality(binder_.context);
    };
    for (std::size_t side = 0; side < op.children.size(); ++side) {
      LogicalOperator& child = *op.children[side];
      if (reads_shards(child)) {
        if (Owner* found = input_at_head(child)) return found;
      } else if (op.type == LOGICAL_COMPARISON_JOIN && !can_run_anywhere(child, {}, nullptr) &&
                 stands_alone(child) && kTimesSmaller * rows(side) <= rows(1 - side)) {
        return &op.children[side];
      }
    }
    return nullptr;
  }

  bool can_run_anywhere(LogicalOperator& op, std::vector<duckdb::TableIndex> ctes, const Owner* input) const {
    if (input != nullptr && &op == input->get()) return true;
    switch (op.type) {
      case LOGICAL_GET:
        if (const store::ObjectPtr table = table_of(op))
          return table->kind().keeps_rows() && !table->contents.timeline.has_dropped_rows;
        if (!plan::is_pure_table_function(op.Cast<duckdb::LogicalGet>())) return false;
        if (op.children.empty()) return true;
        break;
      case LOGICAL_CHUNK_GET:
        return op.Cast<duckdb::LogicalColumnDataGet>().collection->Count() <= kMostRowsSent;
      case LOGICAL_CTE_REF:
        return std::ranges::count(ctes, op.Cast<duckdb::LogicalCTERef>().cte_index) > 0;
      case LOGICAL_MATERIALIZED_CTE:
        ctes.push_back(op.Cast<duckdb::LogicalCTE>().table_index);
        break;
      case LOGICAL_DUMMY_SCAN:
      case LOGICAL_EMPTY_RESULT:
      case LOGICAL_EXPRESSION_GET:
      case LOGICAL_FILTER:
      case LOGICAL_PROJECTION:
      case LOGICAL_ORDER_BY:
      case LOGICAL_LIMIT:
      case LOGICAL_UNNEST:
      case LOGICAL_CROSS_PRODUCT:
      case LOGICAL_COMPARISON_JOIN:
      case LOGICAL_ANY_JOIN:
      case LOGICAL_ASOF_JOIN:
      case LOGICAL_AGGREGATE_AND_GROUP_BY:
      case LOGICAL_DISTINCT:
      case LOGICAL_UNION:
      case LOGICAL_INTERSECT:
      case LOGICAL_EXCEPT:
      case LOGICAL_WINDOW:
        break;
      default:
        return false;
    }
    return !plan::why_recomputed(op) && has_portable_expressions(op) &&
           std::ranges::all_of(op.children,
                               [&](const Owner& child) { return can_run_anywhere(*child, ctes, input); });
  }

  /// Adds each shard that may have a row which the operator wants.
  void add_shards(const LogicalOperator& op, std::set<std::size_t>& shards) const {
    constexpr double kMostKeys = 1000;
    for (const Owner& child : op.children) add_shards(*child, shards);
    const store::ObjectPtr table = table_of(op);
    if (!table || !table->is_on_shards()) return;
    const auto& restrictions = op.Cast<duckdb::LogicalGet>().bind_data->Cast<sql::ScanData>().restrictions;
    const std::vector<std::size_t> key = store::shard_key_of(*table);
    std::vector<const std::vector<duckdb::Value>*> parts;
    double keys = 1;
    for (const std::size_t column : key) {
      const auto named = std::ranges::find_if(restrictions, [&](const store::Restriction& restriction) {
        return restriction.column == column &&
               restriction.comparison == duckdb::ExpressionType::COMPARE_EQUAL &&
               restriction.parameters.empty();
      });
      if (named != restrictions.end())
        keys *= static_cast<double>(parts.emplace_back(&named->values)->size());
    }
    const std::size_t count = table->contents.shares.size();
    if (key.empty() || parts.size() < key.size() || keys > kMostKeys) {
      for (std::size_t shard = 0; shard < count; ++shard) shards.insert(shard);
      return;
    }
    for (const std::uint32_t hash : store::hash_combinations(parts))
      shards.insert(store::shard_of(hash, count));
  }

  void replace(Owner& op, Owner& root, Owner* input) {
    std::set<std::size_t> shards;
    add_shards(*op, shards);
    hand_to_shards(binder_, root, op, input,
                   shards.size() == 1 ? std::optional(*shards.begin()) : std::nullopt);
  }

  duckdb::Binder& binder_;
  const store::Transaction& transaction_;
};

void cut_query(duckdb::OptimizerExtensionInput& input, Owner& root) {
  const sql::Session* session = sql::Session::showing(input.context);
  if (session == nullptr || !session->transaction().member().is_head()) return;
  store::Transaction& transaction = session->transaction();
  PartFinder finder(input.optimizer.binder, transaction);
  if (!finder.reads_shards(*root)) return;
  sql::called_by_duckdb([&] { store::tell_shards(transaction); });
  plan::prepare_plan(input.optimizer.binder, root, false);
  finder.cut(root, root);
  root->ResolveOperatorTypes();
}

}  // namespace

void register_cut_queries(duckdb::DatabaseInstance& duckdb) {
  register_query_parts(duckdb);
  duckdb::OptimizerExtension cutter;
  cutter.pre_optimize_function = cut_query;
  duckdb::OptimizerExtension::Register(duckdb.config, std::move(cutter));
}

}  // namespace deltaic::shards
