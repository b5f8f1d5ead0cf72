#include "engine/query/row_order.hpp"

#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>
#include <duckdb/planner/operator/list.hpp>

namespace deltaic::engine {
namespace {

using Plan = duckdb::unique_ptr<duckdb::LogicalOperator>;
using duckdb::LogicalOperatorType;
using Expressions = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

constexpr std::array kOrderedAggregates = {"first",     "last",       "any_value",    "arbitrary", "list",
                                           "array_agg", "string_agg", "group_concat", "listagg"};

duckdb::unique_ptr<duckdb::Expression> column_ref(const duckdb::LogicalType& type,
                                                  duckdb::ColumnBinding binding) {
  return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(type, binding);
}

Expressions output_columns(duckdb::LogicalOperator& node) {
  node.ResolveOperatorTypes();
  Expressions columns;
  for (const auto& binding : node.GetColumnBindings())
    columns.push_back(column_ref(node.types[columns.size()], binding));
  return columns;
}

/// The order that a node's rows should have, as expressions over its output.
struct RowOrder {
  duckdb::vector<duckdb::BoundOrderByNode> keys;
  bool from_stream = false;

  void then_by(duckdb::unique_ptr<duckdb::Expression> key) {
    keys.emplace_back(duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST, std::move(key));
  }

  void then_by(const RowOrder& other) {
    for (const auto& key : other.keys) keys.push_back(key.Copy());
    from_stream = from_stream || other.from_stream;
  }

  RowOrder copy() const {
    RowOrder result;
    result.then_by(*this);
    return result;
  }
};

class OrderTracer {
 public:
  OrderTracer(duckdb::Binder& binder, std::string stream) : binder_(binder), stream_(std::move(stream)) {}

  /// Sorts the node's rows, and leaves its columns as they were.
  void sort(Plan& node) {
    auto columns = output_columns(*node);
    add_sort(node, trace(node));
    add_projection(node, std::move(columns));
  }

 private:
  /// Makes the node put out whatever columns its order needs, after its own.
  RowOrder trace(Plan& node) {
    switch (node->type) {
      case LogicalOperatorType::LOGICAL_GET:
        for (auto& child : node->children) trace(child);
        return of_scan(node->Cast<duckdb::LogicalGet>());
      case LogicalOperatorType::LOGICAL_FILTER:
      case LogicalOperatorType::LOGICAL_WINDOW:
      case LogicalOperatorType::LOGICAL_UNNEST:
        return trace(node->children[0]);
      case LogicalOperatorType::LOGICAL_PROJECTION:
        return through(node->Cast<duckdb::LogicalProjection>(), trace(node->children[0]));
      case LogicalOperatorType::LOGICAL_ORDER_BY:
        return take_over_sort(node);
      case LogicalOperatorType::LOGICAL_LIMIT: {
        auto order = trace(node->children[0]);
        add_sort(node->children[0], order.copy());
        return order;
      }
      case LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
        return of_aggregate(node->Cast<duckdb::LogicalAggregate>());
      case LogicalOperatorType::LOGICAL_DISTINCT:
        return of_distinct(node->Cast<duckdb::LogicalDistinct>());
      case LogicalOperatorType::LOGICAL_UNION:
      case LogicalOperatorType::LOGICAL_EXCEPT:
      case LogicalOperatorType::LOGICAL_INTERSECT:
        return of_set_operation(node->Cast<duckdb::LogicalSetOperation>());
      case LogicalOperatorType::LOGICAL_COMPARISON_JOIN:
      case LogicalOperatorType::LOGICAL_ASOF_JOIN:
      case LogicalOperatorType::LOGICAL_ANY_JOIN:
      case LogicalOperatorType::LOGICAL_DELIM_JOIN:
      case LogicalOperatorType::LOGICAL_CROSS_PRODUCT:
        return of_join(*node);
      case LogicalOperatorType::LOGICAL_MATERIALIZED_CTE:
        return of_cte(node->Cast<duckdb::LogicalMaterializedCTE>());
      case LogicalOperatorType::LOGICAL_CTE_REF:
        return of_cte_scan(node->Cast<duckdb::LogicalCTERef>());
      case LogicalOperatorType::LOGICAL_RECURSIVE_CTE:
        for (auto& child : node->children) sort(child);
        return {};
      default:
        // Every scan of a CTE must gain the columns that the CTE did.
        for (auto& child : node->children) trace(child);
        return {};
    }
  }

  RowOrder of_scan(duckdb::LogicalGet& scan) const {
    RowOrder order;
    if (const auto table = scan.GetTable()) {
      const auto row_id = scan.AddColumnId(duckdb::COLUMN_IDENTIFIER_ROW_ID);
      order.then_by(column_ref(duckdb::LogicalType::ROW_TYPE, {scan.table_index, row_id}));
      order.from_stream = table->name == stream_;
    }
    return order;
  }

  static RowOrder through(duckdb::LogicalProjection& projection, RowOrder order) {
    for (auto& key : order.keys) {
      const auto type = key.expression->GetReturnType();
      const auto column =
          duckdb::ColumnBinding::PushExpression(projection.expressions, std::move(key.expression));
      key.expression = column_ref(type, {projection.table_index, column});
    }
    return order;
  }

  RowOrder take_over_sort(Plan& node) {
    RowOrder order{.keys = std::move(node->Cast<duckdb::LogicalOrder>().orders)};
    node = std::move(node->children[0]);
    order.then_by(trace(node));
    return order;
  }

  static RowOrder by_first_columns(duckdb::LogicalOperator& node, std::size_t count, bool from_stream) {
    RowOrder order{.from_stream = from_stream};
    auto columns = output_columns(node);
    for (std::size_t i = 0; i < count; ++i) order.then_by(std::move(columns[i]));
    return order;
  }

  /// Aggregates such as `first` and `list` see each group's rows in the input's order.
  RowOrder of_aggregate(duckdb::LogicalAggregate& aggregate) {
    const auto input = trace(aggregate.children[0]);
    for (auto& expression : aggregate.expressions) {
      auto& call = expression->Cast<duckdb::BoundAggregateExpression>();
      const auto& name = call.Function().GetName();
      const bool ordered =
          std::ranges::any_of(kOrderedAggregates, [&](const char* known) { return name == known; });
      if (!ordered || call.IsDistinct() || input.keys.empty()) continue;
      auto& order = call.GetOrderBysMutable();
      if (!order) order = duckdb::make_uniq<duckdb::BoundOrderModifier>();
      for (const auto& key : input.keys) order->orders.push_back(key.Copy());
    }
    return by_first_columns(aggregate, aggregate.groups.size(), input.from_stream);
  }

  /// `DISTINCT ON` keeps the first row of each group in the input's order.
  RowOrder of_distinct(duckdb::LogicalDistinct& distinct) {
    const auto input = trace(distinct.children[0]);
    if (distinct.distinct_type == duckdb::DistinctType::DISTINCT_ON && !input.keys.empty()) {
      if (!distinct.order_by) distinct.order_by = duckdb::make_uniq<duckdb::BoundOrderModifier>();
      for (const auto& key : input.keys) distinct.order_by->orders.push_back(key.Copy());
    }
    RowOrder order{.from_stream = input.from_stream};
    for (const auto& target : distinct.distinct_targets) order.then_by(target->Copy());
    return order;
  }

  /// DuckDB itself keeps the branches of a `UNION ALL` in order.
  RowOrder of_set_operation(duckdb::LogicalSetOperation& operation) {
    for (auto& child : operation.children) sort(child);
    const bool appends = operation.type == LogicalOperatorType::LOGICAL_UNION && operation.setop_all;
    return by_first_columns(operation, appends ? 0 : operation.column_count, false);
  }

  RowOrder of_join(duckdb::LogicalOperator& join) {
    std::vector<RowOrder> sides;
    for (auto& child : join.children) {
      auto order = trace(child);
      // A semi, anti or mark join puts out only one side.
      const auto output = join.GetColumnBindings();
      const auto is_put_out = [&](const auto& column) {
        return std::ranges::find(output, column) != output.end();
      };
      if (std::ranges::all_of(child->GetColumnBindings(), is_put_out)) sides.push_back(std::move(order));
    }
    std::ranges::stable_partition(sides, &RowOrder::from_stream);
    RowOrder order;
    for (const auto& side : sides) order.then_by(side);
    return order;
  }

  RowOrder of_cte(duckdb::LogicalMaterializedCTE& cte) {
    auto columns = output_columns(*cte.children[0]);
    auto order = trace(cte.children[0]);
    add_projection(cte.children[0], std::move(columns));
    ctes_[cte.table_index.index] =
        through(cte.children[0]->Cast<duckdb::LogicalProjection>(), std::move(order));
    cte.column_count = cte.children[0]->expressions.size();
    return trace(cte.children[1]);
  }

  RowOrder of_cte_scan(duckdb::LogicalCTERef& scan) {
    auto order = ctes_[scan.cte_index.index].copy();
    for (auto& key : order.keys) {
      const auto type = key.expression->GetReturnType();
      key.expression = column_ref(type, {scan.table_index, duckdb::ProjectionIndex(scan.chunk_types.size())});
      scan.chunk_types.push_back(type);
      scan.bound_columns.emplace_back("order");
    }
    return order;
  }

  static void add_sort(Plan& node, RowOrder order) {
    if (!order.keys.empty()) put_above(node, duckdb::make_uniq<duckdb::LogicalOrder>(std::move(order.keys)));
  }

  void add_projection(Plan& node, Expressions columns) {
    put_above(node,
              duckdb::make_uniq<duckdb::LogicalProjection>(binder_.GenerateTableIndex(), std::move(columns)));
  }

  static void put_above(Plan& node, Plan parent) {
    parent->AddChild(std::move(node));
    node = std::move(parent);
  }

  duckdb::Binder& binder_;
  std::string stream_;
  std::map<duckdb::idx_t, RowOrder> ctes_;
};

}  // namespace

void fix_row_order(duckdb::Binder& binder, Plan& plan, const std::string& stream) {
  OrderTracer(binder, stream).sort(plan);
  plan->ResolveOperatorTypes();
}

}  // namespace deltaic::engine
