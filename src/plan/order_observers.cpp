#include "plan/order_observers.hpp"

#include <duckdb/function/function_binder.hpp>
#include <duckdb/function/window/rows_functions.hpp>
#include <duckdb/function/window_function.hpp>

#include "plan/translator.hpp"
#include "sql/folds.hpp"

namespace deltaic::plan {
namespace {

/// Those beside `shows_row_order`. Of values that are equally frequent, `mode` gives the one that came first.
bool takes_first_come(const std::string& aggregate) {
  return aggregate == "any_value" || aggregate == "mode" || aggregate == "approx_top_k" ||
         aggregate == "lttb";
}

bool call_observes_order(const Expr& expression) {
  const auto& call = expression->Cast<duckdb::BoundAggregateExpression>();
  const std::string name = duckdb::StringUtil::Lower(call.Function().GetName().GetIdentifierName());
  // The type of an exported state lists its sort keys, so it can take no more.
  return call.StateExportMode() == duckdb::AggregateStateExportMode::NONE &&
         (shows_row_order(name) || takes_first_come(name) || name == sql::kScanFunction ||
          (name != "product" && sql::built_in_fold(name)));
}

bool window_observes_order(const Expr& expression) {
  const auto& call = expression->Cast<duckdb::BoundWindowExpression>();
  return sees_ties(call) || (call.AggregateFunction() && !call.Distinct() &&
                             takes_first_come(call.AggregateFunction()->GetName().GetIdentifierName()));
}

/// Says a frame in rows where that means the same, so that its order can be made longer.
void count_frame_in_rows(duckdb::BoundWindowExpression& function) {
  using enum duckdb::WindowBoundary;
  const auto at_peers = [](duckdb::WindowBoundary bound) {
    return bound == CURRENT_ROW_RANGE || bound == CURRENT_ROW_GROUPS;
  };
  if (!function.OrderBy().empty()) return;
  if (at_peers(function.WindowStart())) function.WindowStartMutable() = UNBOUNDED_PRECEDING;
  if (at_peers(function.WindowEnd())) function.WindowEndMutable() = UNBOUNDED_FOLLOWING;
}

}  // namespace

void append_keys(OrderKeys& to, const OrderKeys& keys) {
  for (const auto& key : keys) to.push_back(key.Copy());
}

bool observes_order(const duckdb::LogicalOperator& op) {
  switch (op.type) {
    case duckdb::LogicalOperatorType::LOGICAL_LIMIT:
      return true;
    case duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN:
      return is_plain_asof(op.Cast<duckdb::LogicalComparisonJoin>());
    case duckdb::LogicalOperatorType::LOGICAL_DISTINCT:
      return op.Cast<duckdb::LogicalDistinct>().distinct_type == duckdb::DistinctType::DISTINCT_ON;
    case duckdb::LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
      return std::ranges::any_of(op.expressions, call_observes_order);
    case duckdb::LogicalOperatorType::LOGICAL_WINDOW:
      return std::ranges::any_of(op.expressions, window_observes_order);
    default:
      return false;
  }
}

void order_calls(duckdb::LogicalAggregate& aggregate, const OrderKeys& keys) {
  for (Expr& expression : aggregate.expressions) {
    auto& call = expression->Cast<duckdb::BoundAggregateExpression>();
    if (!call_observes_order(expression) || (keys.empty() && !call.IsDistinct())) continue;
    auto& order = call.GetOrderBysMutable();
    if (!order) order = duckdb::make_uniq<duckdb::BoundOrderModifier>();
    if (!call.IsDistinct()) {
      append_keys(order->orders, keys);
      continue;
    }
    // Distinct values are groups, which go by key.
    for (const Expr& argument : call.GetChildren()) {
      order->orders.emplace_back(duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST,
                                 argument->Copy());
    }
  }
}

void order_ties(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& window,
                const OrderKeys& keys) {
  auto filter = duckdb::make_uniq<duckdb::LogicalFilter>();
  auto& expressions = window->expressions;
  for (std::size_t i = 0, count = expressions.size(); i < count; ++i) {
    if (!window_observes_order(expressions[i])) continue;
    auto& function = expressions[i]->Cast<duckdb::BoundWindowExpression>();
    count_frame_in_rows(function);
    if (!function.ArgOrders().empty() && has_frame(function)) append_keys(function.ArgOrdersMutable(), keys);
    if (ignores_ties(function)) {
      append_keys(function.OrderByMutable(), keys);
      continue;
    }
    // Its ties must remain peers. DuckDB sorts once for orders that start alike, so a longer order beside it
    // does the work, as long as something reads that.
    auto place = bound_row_number(context);
    for (const Expr& key : function.Partitions()) place->PartitionsMutable().push_back(key->Copy());
    append_keys(place->OrderByMutable(), function.OrderBy());
    append_keys(place->OrderByMutable(), keys);
    const duckdb::ColumnBinding column(window->Cast<duckdb::LogicalWindow>().window_index,
                                       duckdb::ProjectionIndex(expressions.size()));
    Expr read = duckdb::make_uniq<duckdb::BoundColumnRefExpression>(place->GetReturnType(), column);
    filter->expressions.push_back(compare(duckdb::ExpressionType::COMPARE_NOTEQUAL,
                                          bound_call(context, "bit_count", std::move(read)),
                                          constant(duckdb::Value::TINYINT(0))));
    expressions.push_back(std::move(place));
  }
  if (filter->expressions.empty()) return;
  filter->AddChild(std::move(window));
  window = std::move(filter);
}

void keep_last_versions(duckdb::LogicalComparisonJoin& join, const OrderKeys& keys) {
  using duckdb::OrderByNullType;
  using duckdb::OrderType;
  duckdb::vector<Expr> version;
  for (const auto& condition : join.conditions) version.push_back(condition.GetRHS().Copy());
  auto last =
      duckdb::make_uniq<duckdb::LogicalDistinct>(std::move(version), duckdb::DistinctType::DISTINCT_ON);
  last->order_by = duckdb::make_uniq<duckdb::BoundOrderModifier>();
  for (const auto& key : keys) {
    last->order_by->orders.emplace_back(
        key.type == OrderType::DESCENDING ? OrderType::ASCENDING : OrderType::DESCENDING,
        key.null_order == OrderByNullType::NULLS_FIRST ? OrderByNullType::NULLS_LAST
                                                       : OrderByNullType::NULLS_FIRST,
        key.expression->Copy());
  }
  last->AddChild(std::move(join.children[1]));
  join.children[1] = std::move(last);
}

duckdb::unique_ptr<duckdb::BoundWindowExpression> bound_row_number(duckdb::ClientContext& context) {
  auto number = duckdb::RowNumberFun::GetFunction().Bind(context);
  number->WindowStartMutable() = duckdb::WindowBoundary::UNBOUNDED_PRECEDING;
  number->WindowEndMutable() = duckdb::WindowBoundary::CURRENT_ROW_ROWS;
  return number;
}

Expr bound_call(duckdb::ClientContext& context, const char* function, Expr first, Expr second) {
  duckdb::vector<Expr> arguments;
  arguments.push_back(std::move(first));
  if (second) arguments.push_back(std::move(second));
  return duckdb::FunctionBinder(context).BindScalarFunction(duckdb::Identifier::DefaultSchema(), function,
                                                            std::move(arguments));
}

}  // namespace deltaic::plan
