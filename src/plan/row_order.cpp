#include "plan/row_order.hpp"

#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>

#include "plan/order_observers.hpp"
#include "plan/translator.hpp"

namespace deltaic::plan {
namespace {

using BoundPlan = duckdb::unique_ptr<duckdb::LogicalOperator>;
using duckdb::LogicalOperatorType;
using Expressions = duckdb::vector<Expr>;

Expr column_ref(const duckdb::LogicalType& type, duckdb::ColumnBinding binding) {
  return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(type, binding);
}

Expressions output_columns(duckdb::LogicalOperator& node) {
  node.ResolveOperatorTypes();
  Expressions columns;
  for (const auto& binding : node.GetColumnBindings())
    columns.push_back(column_ref(node.types[columns.size()], binding));
  return columns;
}

void put_above(BoundPlan& node, BoundPlan parent) {
  parent->AddChild(std::move(node));
  node = std::move(parent);
}

bool has_one_row(const duckdb::LogicalOperator& node) {
  switch (node.type) {
    case LogicalOperatorType::LOGICAL_DUMMY_SCAN:
      return true;
    case LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
      return node.Cast<duckdb::LogicalAggregate>().groups.empty();
    case LogicalOperatorType::LOGICAL_PROJECTION:
    case LogicalOperatorType::LOGICAL_FILTER:
    case LogicalOperatorType::LOGICAL_LIMIT:
    case LogicalOperatorType::LOGICAL_CROSS_PRODUCT:
      return std::ranges::all_of(node.children, [](const BoundPlan& child) { return has_one_row(*child); });
    default:
      return false;
  }
}

/// The order that a node's rows should have, as expressions over its output. Without keys they read no table,
/// and come in the order in which they are made.
struct RowOrder {
  OrderKeys keys;
  bool from_stream = false;

  void then_by(Expr key) {
    keys.emplace_back(duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST, std::move(key));
  }

  void then_by(const RowOrder& other) {
    append_keys(keys, other.keys);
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
  OrderTracer(duckdb::Binder& binder, std::string stream, bool for_view)
      : binder_(binder), stream_(std::move(stream)), for_view_(for_view) {}

  /// Gives an order to each operator below that observes one. If its own order is `wanted`, makes the node
  /// put out whatever columns that needs, after its own, and returns it.
  RowOrder trace(BoundPlan& node, bool wanted) {
    if (!wanted && !has_observer(*node) && !reads_cte(*node)) return {};
    RowOrder order = dispatch(node, wanted);
    return wanted ? std::move(order) : RowOrder{};
  }

  /// Sorts the node's rows if they are `wanted` in order, and leaves its columns as they were.
  void close(BoundPlan& node, bool wanted) {
    auto columns = output_columns(*node);
    add_sort(node, trace(node, wanted));
    if (wanted || node->GetColumnBindings().size() != columns.size())
      add_projection(node, std::move(columns));
  }

 private:
  static bool has_observer(const duckdb::LogicalOperator& node) {
    return observes_order(node) ||
           std::ranges::any_of(node.children, [](const BoundPlan& child) { return has_observer(*child); });
  }

  /// Every scan of a CTE must gain the columns that the CTE did.
  bool reads_cte(const duckdb::LogicalOperator& node) const {
    if (node.type == LogicalOperatorType::LOGICAL_CTE_REF)
      return ctes_.contains(node.Cast<duckdb::LogicalCTERef>().cte_index.index);
    return std::ranges::any_of(node.children, [&](const BoundPlan& child) { return reads_cte(*child); });
  }

  RowOrder dispatch(BoundPlan& node, bool wanted) {
    switch (node->type) {
      case LogicalOperatorType::LOGICAL_GET:
        return of_scan(node->Cast<duckdb::LogicalGet>(), wanted);
      case LogicalOperatorType::LOGICAL_FILTER:
        return trace(node->children[0], wanted);
      case LogicalOperatorType::LOGICAL_WINDOW:
        return of_window(node, wanted);
      case LogicalOperatorType::LOGICAL_UNNEST:
        return of_unnest(node->Cast<duckdb::LogicalUnnest>(), wanted);
      case LogicalOperatorType::LOGICAL_PROJECTION:
        return through(node->Cast<duckdb::LogicalProjection>(), trace(node->children[0], wanted));
      case LogicalOperatorType::LOGICAL_ORDER_BY:
        return wanted ? take_over_sort(node) : trace(node->children[0], false);
      case LogicalOperatorType::LOGICAL_LIMIT: {
        auto order = trace(node->children[0], true);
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
        return of_set_operation(node->Cast<duckdb::LogicalSetOperation>(), wanted);
      case LogicalOperatorType::LOGICAL_COMPARISON_JOIN:
      case LogicalOperatorType::LOGICAL_ASOF_JOIN:
      case LogicalOperatorType::LOGICAL_ANY_JOIN:
      case LogicalOperatorType::LOGICAL_DELIM_JOIN:
      case LogicalOperatorType::LOGICAL_CROSS_PRODUCT:
        return of_join(*node, wanted);
      case LogicalOperatorType::LOGICAL_MATERIALIZED_CTE:
        return of_cte(node->Cast<duckdb::LogicalMaterializedCTE>(), wanted);
      case LogicalOperatorType::LOGICAL_CTE_REF:
        return of_cte_scan(node->Cast<duckdb::LogicalCTERef>());
      case LogicalOperatorType::LOGICAL_RECURSIVE_CTE:
        for (auto& child : node->children) close(child, wanted);
        return {};
      default:
        for (auto& child : node->children) trace(child, false);
        return {};
    }
  }

  bool reads_stream(const duckdb::LogicalOperator& node) const {
    if (node.type == LogicalOperatorType::LOGICAL_GET) {
      const auto table = node.Cast<duckdb::LogicalGet>().GetTable();
      if (table && table->name == stream_) return true;
    }
    if (node.type == LogicalOperatorType::LOGICAL_CTE_REF) {
      const auto cte = ctes_.find(node.Cast<duckdb::LogicalCTERef>().cte_index.index);
      return cte != ctes_.end() && cte->second.from_stream;
    }
    return std::ranges::any_of(node.children, [&](const BoundPlan& child) { return reads_stream(*child); });
  }

  RowOrder of_scan(duckdb::LogicalGet& scan, bool wanted) {
    if (wanted && !scan.projected_input.empty() && is_pure_table_function(scan)) return of_lateral(scan);
    for (auto& child : scan.children) close(child, false);
    RowOrder order{.from_stream = reads_stream(scan)};
    if (wanted && scan.GetTable()) {
      const auto row_id = scan.AddColumnId(duckdb::COLUMN_IDENTIFIER_ROW_ID);
      order.then_by(column_ref(duckdb::LogicalType::ROW_TYPE, {scan.table_index, row_id}));
    }
    return order;
  }

  /// Adds `WITH ORDINALITY` to a function of each row, and passes the row's own order on.
  RowOrder of_lateral(duckdb::LogicalGet& call) {
    BoundPlan& input = call.children[0];
    const std::size_t columns = input->GetColumnBindings().size();
    RowOrder order = trace(input, input->type == LogicalOperatorType::LOGICAL_PROJECTION);
    for (std::size_t i = columns; i < input->GetColumnBindings().size(); ++i)
      call.projected_input.push_back(i);
    // `json_each` and `json_tree` fail with it, but number their rows themselves.
    if (call.function.GetName().GetIdentifierName().starts_with("json_")) {
      const auto number = call.AddColumnId(duckdb::COLUMN_IDENTIFIER_ROW_ID);
      order.then_by(column_ref(duckdb::LogicalType::BIGINT, {call.table_index, number}));
      return order;
    }
    if (!call.ordinality_idx.IsValid()) {
      call.ordinality_idx = call.returned_types.size();
      call.returned_types.push_back(duckdb::LogicalType::BIGINT);
      call.names.emplace_back("ordinality");
      call.AddColumnId(call.ordinality_idx.GetIndex());
    }
    const auto& read = call.GetColumnIds();
    const auto place =
        std::ranges::find(read, call.ordinality_idx.GetIndex(), &duckdb::ColumnIndex::GetPrimaryIndex);
    order.then_by(column_ref(
        duckdb::LogicalType::BIGINT,
        {call.table_index, duckdb::ProjectionIndex(static_cast<std::size_t>(place - read.begin()))}));
    return order;
  }

  RowOrder of_window(BoundPlan& window, bool wanted) {
    const bool observes = observes_order(*window);
    RowOrder order = trace(window->children[0], wanted || observes);
    if (!observes || order.keys.empty()) return order;
    if (for_view_) {
      add_sort(window->children[0], order.copy());
    } else {
      order_ties(binder_.context, window, order.keys);
    }
    return order;
  }

  RowOrder of_unnest(duckdb::LogicalUnnest& unnest, bool wanted) {
    RowOrder order = trace(unnest.children[0], wanted);
    if (order.keys.empty()) return order;
    duckdb::ClientContext& context = binder_.context;
    Expr longest = constant(duckdb::Value::BIGINT(0));
    for (const Expr& expression : unnest.expressions) {
      Expr list = duckdb::BoundCastExpression::AddCastToType(
          context, expression->Cast<duckdb::BoundUnnestExpression>().Child()->Copy(),
          duckdb::LogicalType::LIST(expression->GetReturnType()));
      longest =
          bound_call(context, "greatest", std::move(longest), bound_call(context, "len", std::move(list)));
    }
    auto positions = duckdb::make_uniq<duckdb::BoundUnnestExpression>(duckdb::LogicalType::BIGINT);
    positions->ChildMutable() = bound_call(context, "range", std::move(longest));
    positions->SetAlias(duckdb::Identifier(kPositionsAlias));
    const auto column = duckdb::ColumnBinding::PushExpression(unnest.expressions, std::move(positions));
    order.then_by(column_ref(duckdb::LogicalType::BIGINT, {unnest.unnest_index, column}));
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

  RowOrder take_over_sort(BoundPlan& node) {
    RowOrder order{.keys = std::move(node->Cast<duckdb::LogicalOrder>().orders)};
    node = std::move(node->children[0]);
    order.then_by(trace(node, true));
    return order;
  }

  RowOrder by_first_columns(duckdb::LogicalOperator& node, std::size_t count) const {
    RowOrder order{.from_stream = reads_stream(node)};
    auto columns = output_columns(node);
    for (std::size_t i = 0; i < count; ++i) order.then_by(std::move(columns[i]));
    return order;
  }

  RowOrder of_aggregate(duckdb::LogicalAggregate& aggregate) {
    BoundPlan* input = aggregate.children.data();
    const auto only_counts = [](const Expr& call) { return columns_in(*call).empty(); };
    // `EXISTS` counts the rows of a `LIMIT`, and any will do.
    if ((*input)->type == LogicalOperatorType::LOGICAL_LIMIT && aggregate.groups.empty() &&
        std::ranges::all_of(aggregate.expressions, only_counts))
      input = (*input)->children.data();
    order_calls(aggregate, trace(*input, observes_order(aggregate)).keys);
    return by_first_columns(aggregate, aggregate.groups.size());
  }

  RowOrder of_distinct(duckdb::LogicalDistinct& distinct) {
    const auto input = trace(distinct.children[0], observes_order(distinct));
    if (!input.keys.empty()) {
      if (!distinct.order_by) distinct.order_by = duckdb::make_uniq<duckdb::BoundOrderModifier>();
      append_keys(distinct.order_by->orders, input.keys);
    }
    RowOrder order{.from_stream = reads_stream(distinct)};
    for (const auto& target : distinct.distinct_targets) order.then_by(target->Copy());
    return order;
  }

  RowOrder of_set_operation(duckdb::LogicalSetOperation& operation, bool wanted) {
    if (wanted && operation.type == LogicalOperatorType::LOGICAL_UNION && operation.setop_all)
      return of_union_all(operation);
    for (auto& child : operation.children) close(child, false);
    return by_first_columns(operation, operation.column_count);
  }

  /// By branch, and within each by its own keys, which are NULL in the others.
  RowOrder of_union_all(duckdb::LogicalSetOperation& operation) {
    std::vector<Expressions> columns;
    std::vector<RowOrder> branches;
    for (auto& child : operation.children) {
      columns.push_back(output_columns(*child));
      branches.push_back(trace(child, true));
    }
    RowOrder order{.from_stream = reads_stream(operation)};
    const auto add_key = [&](const duckdb::BoundOrderByNode& key) {
      const duckdb::ColumnBinding column(operation.table_index,
                                         duckdb::ProjectionIndex(operation.column_count++));
      order.keys.emplace_back(key.type, key.null_order, column_ref(key.expression->GetReturnType(), column));
    };
    if (number_keyless_inputs(operation, branches)) {
      for (std::size_t b = 0; b < branches.size(); ++b)
        columns[b].push_back(constant(duckdb::Value::BIGINT(static_cast<std::int64_t>(b))));
      add_key({duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST, columns[0].back()->Copy()});
    }
    for (std::size_t owner = 0; owner < branches.size(); ++owner) {
      for (const auto& key : branches[owner].keys) {
        add_key(key);
        const duckdb::Value null(key.expression->GetReturnType());
        for (std::size_t b = 0; b < branches.size(); ++b)
          columns[b].push_back(b == owner ? key.expression->Copy() : constant(null));
      }
    }
    for (std::size_t b = 0; b < branches.size(); ++b)
      add_projection(operation.children[b], std::move(columns[b]));
    return order;
  }

  RowOrder of_join(duckdb::LogicalOperator& join, bool wanted) {
    if (auto* narrowed = dynamic_cast<duckdb::LogicalJoin*>(&join); narrowed != nullptr && wanted) {
      // A lateral join puts out only some columns of its inputs, which would leave their keys behind.
      narrowed->left_projection_map.clear();
      narrowed->right_projection_map.clear();
    }
    std::vector<RowOrder> sides;
    const bool picks_version = observes_order(join);
    for (auto& child : join.children)
      sides.push_back(trace(child, (wanted && puts_out(join, *child)) || (picks_version && !sides.empty())));
    if (wanted) number_keyless_inputs(join, sides);
    if (picks_version && !sides[1].keys.empty()) {
      if (for_view_) {
        add_sort(join.children[1], sides[1].copy());
      } else {
        keep_last_versions(join.Cast<duckdb::LogicalComparisonJoin>(), sides[1].keys);
      }
    }
    std::ranges::stable_partition(sides, &RowOrder::from_stream);
    RowOrder order;
    for (const auto& side : sides) order.then_by(side);
    return order;
  }

  /// A semi, anti or mark join puts out only one side.
  static bool puts_out(duckdb::LogicalOperator& node, duckdb::LogicalOperator& input) {
    if (node.type == LogicalOperatorType::LOGICAL_UNION) return true;
    const auto output = node.GetColumnBindings();
    return std::ranges::all_of(input.GetColumnBindings(),
                               [&](const auto& column) { return std::ranges::count(output, column) > 0; });
  }

  /// A sort by the keys of some inputs would lose the order of the others. Returns whether any has keys.
  bool number_keyless_inputs(duckdb::LogicalOperator& node, std::vector<RowOrder>& orders) {
    if (std::ranges::all_of(orders, [](const RowOrder& order) { return order.keys.empty(); })) return false;
    for (std::size_t i = 0; i < orders.size(); ++i) {
      BoundPlan& input = node.children[i];
      if (!orders[i].keys.empty() || has_one_row(*input) || !puts_out(node, *input)) continue;
      auto window = duckdb::make_uniq<duckdb::LogicalWindow>(binder_.GenerateTableIndex());
      window->expressions.push_back(bound_row_number(binder_.context));
      orders[i].then_by(
          column_ref(duckdb::LogicalType::BIGINT, {window->window_index, duckdb::ProjectionIndex(0)}));
      put_above(input, std::move(window));
    }
    return true;
  }

  RowOrder of_cte(duckdb::LogicalMaterializedCTE& cte, bool wanted) {
    if (!wanted && !has_observer(*cte.children[1])) {
      close(cte.children[0], false);
      return trace(cte.children[1], false);
    }
    auto columns = output_columns(*cte.children[0]);
    auto order = trace(cte.children[0], true);
    add_projection(cte.children[0], std::move(columns));
    ctes_[cte.table_index.index] =
        through(cte.children[0]->Cast<duckdb::LogicalProjection>(), std::move(order));
    cte.column_count = cte.children[0]->expressions.size();
    return trace(cte.children[1], wanted);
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

  static void add_sort(BoundPlan& node, RowOrder order) {
    if (!order.keys.empty()) put_above(node, duckdb::make_uniq<duckdb::LogicalOrder>(std::move(order.keys)));
  }

  void add_projection(BoundPlan& node, Expressions columns) {
    put_above(node,
              duckdb::make_uniq<duckdb::LogicalProjection>(binder_.GenerateTableIndex(), std::move(columns)));
  }

  duckdb::Binder& binder_;
  std::string stream_;
  bool for_view_;
  std::map<duckdb::idx_t, RowOrder> ctes_;
};

}  // namespace

void fix_row_order(duckdb::Binder& binder, BoundPlan& plan, const std::string& stream) {
  OrderTracer(binder, stream, false).close(plan, true);
  plan->ResolveOperatorTypes();
}

void fix_row_order_of_view(duckdb::Binder& binder, BoundPlan& plan, const std::string& stream) {
  OrderTracer(binder, stream, true).close(plan, false);
  plan->ResolveOperatorTypes();
}

}  // namespace deltaic::plan
