#include <duckdb/planner/expression_iterator.hpp>

#include "base/check.hpp"
#include "plan/row_order.hpp"
#include "plan/translator.hpp"
#include "sql/binding.hpp"
#include "sql/entries.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::plan {
namespace {

using duckdb::LogicalOperatorType;

std::uint64_t constant_or(const duckdb::BoundLimitNode& node, std::uint64_t absent) {
  return node.Type() == duckdb::LimitNodeType::CONSTANT_VALUE ? node.GetConstantValue() : absent;
}

bool shows_input_order(const Expr& expression) {
  if (expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_WINDOW)
    return expression->Cast<duckdb::BoundWindowExpression>().OrderBy().empty();
  const auto& call = expression->Cast<duckdb::BoundAggregateExpression>();
  return !call.GetOrderBys() && shows_row_order(call.Function().GetName().GetIdentifierName());
}

/// Whether the order of the operator's input shows, given whether that of its own rows does.
bool input_order_shows(const duckdb::LogicalOperator& op, bool own_order_shows) {
  switch (op.type) {
    case LogicalOperatorType::LOGICAL_LIMIT:
      return true;
    case LogicalOperatorType::LOGICAL_ORDER_BY:
      return false;
    case LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
      return std::ranges::any_of(op.expressions, shows_input_order);
    case LogicalOperatorType::LOGICAL_WINDOW:
      return own_order_shows || std::ranges::any_of(op.expressions, shows_input_order);
    default:
      return own_order_shows;
  }
}

}  // namespace

Relation Translator::translate(Owner& op) {
  const auto bindings = op->GetColumnBindings();
  const bool picks = op->HasProjectionMap() && op->children.size() == 1 && !why_varying(*op);
  const bool order_shows = std::exchange(order_shows_, input_order_shows(*op, order_shows_));
  Relation relation = dispatch(op);
  order_shows_ = order_shows;
  if (picks) {
    // A filter or an order that gives only some of its input's columns.
    relation.columns.clear();
    for (const auto& binding : bindings) relation.columns.push_back(relation.bindings.at(binding));
  }
  check(bindings.size() == relation.columns.size(), "a translated operator has the wrong number of columns");
  relation.bindings.clear();
  for (std::size_t i = 0; i < bindings.size(); ++i) relation.bindings[bindings[i]] = relation.columns[i];
  return relation;
}

Relation Translator::dispatch(Owner& op) {
  if (auto reason = why_varying(*op)) return recompute(op, std::move(*reason));
  if (auto reason = why_recomputed(*op); reason && !limits_finite_recursion(*op))
    return recompute(op, std::move(*reason));
  switch (op->type) {
    case LogicalOperatorType::LOGICAL_GET: {
      auto& get = op->Cast<duckdb::LogicalGet>();
      const auto table = sql::scanned_table(get);
      return table ? scan(get, *table) : lateral(get);
    }
    case LogicalOperatorType::LOGICAL_DUMMY_SCAN: {
      Relation relation{Builder::unit()};
      relation.columns = {build_.compute(relation.node, constant(duckdb::Value(op->types[0])))};
      return relation;
    }
    case LogicalOperatorType::LOGICAL_EMPTY_RESULT:
      return empty(*op);
    case LogicalOperatorType::LOGICAL_EXPRESSION_GET:
      return values(op->Cast<duckdb::LogicalExpressionGet>());
    case LogicalOperatorType::LOGICAL_FILTER:
      return filter(op->Cast<duckdb::LogicalFilter>());
    case LogicalOperatorType::LOGICAL_PROJECTION: {
      Relation relation = translate(op->children[0]);
      relation.columns = compute(relation, op->expressions);
      return relation;
    }
    case LogicalOperatorType::LOGICAL_ORDER_BY: {
      Relation relation = translate(op->children[0]);
      relation.order = compute(relation, op->Cast<duckdb::LogicalOrder>().orders);
      return relation;
    }
    case LogicalOperatorType::LOGICAL_LIMIT:
      return limit(op->Cast<duckdb::LogicalLimit>());
    case LogicalOperatorType::LOGICAL_UNNEST:
      return unnest(op->Cast<duckdb::LogicalUnnest>());
    case LogicalOperatorType::LOGICAL_CROSS_PRODUCT: {
      Relation left = translate(op->children[0]);
      Relation right = translate(op->children[1]);
      left.columns.insert(left.columns.end(), right.columns.begin(), right.columns.end());
      return {Builder::join(JoinKind::kInner, std::move(left.node), std::move(right.node), {}), left.columns};
    }
    case LogicalOperatorType::LOGICAL_COMPARISON_JOIN:
    case LogicalOperatorType::LOGICAL_ANY_JOIN:
    case LogicalOperatorType::LOGICAL_ASOF_JOIN:
      return join(op->Cast<duckdb::LogicalJoin>());
    case LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
      return aggregate(op->Cast<duckdb::LogicalAggregate>());
    case LogicalOperatorType::LOGICAL_DISTINCT:
      return distinct(op->Cast<duckdb::LogicalDistinct>());
    case LogicalOperatorType::LOGICAL_UNION:
    case LogicalOperatorType::LOGICAL_INTERSECT:
    case LogicalOperatorType::LOGICAL_EXCEPT:
      return set_operation(op->Cast<duckdb::LogicalSetOperation>());
    case LogicalOperatorType::LOGICAL_WINDOW:
      return window(op->Cast<duckdb::LogicalWindow>());
    case LogicalOperatorType::LOGICAL_MATERIALIZED_CTE: {
      Relation definition = translate(op->children[0]);
      ctes_[op->Cast<duckdb::LogicalMaterializedCTE>().table_index.index] = {
          build_.share(std::move(definition.node)), definition.columns, definition.order};
      return translate(op->children[1]);
    }
    case LogicalOperatorType::LOGICAL_RECURSIVE_CTE: {
      auto& cte = op->Cast<duckdb::LogicalRecursiveCTE>();
      const auto reason = why_not_by_level(cte);
      return reason ? recompute(op, *reason) : recursion(cte);
    }
    case LogicalOperatorType::LOGICAL_CTE_REF:
      return read_cte(op->Cast<duckdb::LogicalCTERef>());
    default:
      return recompute(op, op->GetName() + " has no incremental form");
  }
}

Expr Translator::rebind(const duckdb::Expression& expression, const Relation& input,
                        const Relation* other) const {
  Expr copy = expression.Copy();
  duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
      copy, [&](duckdb::BoundColumnRefExpression& column, Expr& owner) {
        const auto& bindings =
            other != nullptr && other->bindings.contains(column.Binding()) ? other->bindings : input.bindings;
        const auto found = bindings.find(column.Binding());
        check(found != bindings.end(), "an expression refers to a column that its input lacks");
        owner = reference(found->second, column.GetReturnType(), build_.plan().columns[found->second].name);
      });
  return copy;
}

ColumnId Translator::compute(Relation& input, const duckdb::Expression& expression) {
  return build_.compute(input.node, rebind(expression, input));
}

Columns Translator::compute(Relation& input, const duckdb::vector<Expr>& expressions) {
  Columns columns;
  for (const Expr& expression : expressions) columns.push_back(compute(input, *expression));
  return columns;
}

Order Translator::compute(Relation& input, const duckdb::vector<duckdb::BoundOrderByNode>& orders) {
  Order order;
  for (const auto& key : orders) {
    order.push_back({build_.comparable(input.node, compute(input, *key.expression)),
                     key.type == duckdb::OrderType::DESCENDING,
                     key.null_order == duckdb::OrderByNullType::NULLS_FIRST});
  }
  return order;
}

Columns Translator::add_columns(const Types& types) {
  Columns columns;
  for (const auto& type : types) columns.push_back(build_.add_column(type));
  return columns;
}

Relation Translator::scan(duckdb::LogicalGet& get, store::ObjectId table) {
  Scan scan{transaction_.get(table)};
  const auto& defined = scan.table->definition->columns;
  const auto& wanted = get.GetColumnIds();
  const Columns columns = add_columns(get.types);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::size_t source =
        i < wanted.size() ? sql::StoreTable::stored_column(wanted[i].GetPrimaryIndex()) : store::kRowIdColumn;
    const bool stored = source < defined.size();
    scan.sources.push_back(stored || source == store::kFileColumn ? source : store::kRowIdColumn);
    if (stored) build_.plan().columns[columns[i]] = {defined[source].name, get.types[i], scan.table, source};
  }
  Relation relation{std::make_unique<Node>(Node{std::move(scan), {}, columns}), columns};
  if (range_ > 0) keep_in_range(relation.node);
  return relation;
}

void Translator::keep_in_range(NodePtr& scan) {
  const store::ObjectPtr table = scan->as<Scan>()->table;
  const auto source = store::time_column(*table->definition);
  if (!source) return;
  const store::Column& column = table->definition->columns[*source];
  const ColumnId time = build_.add_column(column.type, column.name);
  scan->as<Scan>()->sources.push_back(*source);
  scan->columns.push_back(time);
  const ColumnId start = build_.add_column(column.type, "start of range");
  std::vector<Expr> within;
  within.push_back(
      compare(duckdb::ExpressionType::COMPARE_GREATERTHANOREQUALTO, build_.ref(time), build_.ref(start)));
  scan = Builder::join(JoinKind::kSemi, std::move(scan),
                       std::make_unique<Node>(Node{RangeStart{table->id, range_}, {}, {start}}),
                       std::move(within));
}

Relation Translator::read_cte(duckdb::LogicalCTERef& op) {
  if (levels_.contains(op.cte_index.index)) return read_level(levels_.at(op.cte_index.index));
  const Cte& cte = ctes_.at(op.cte_index.index);
  Columns read = cte.columns;
  for (const SortKey& key : cte.order) {
    if (!contains(read, key.column)) read.push_back(key.column);
  }
  Relation relation{build_.read(cte.plan, read), {}, cte.order};
  relation.columns = relation.node->columns;
  for (SortKey& key : relation.order) key.column = relation.columns[position_of(read, key.column)];
  relation.columns.resize(op.types.size());
  return relation;
}

Relation Translator::lateral(duckdb::LogicalGet& get) {
  Relation input = translate(get.children[0]);
  Lateral lateral{get.function, std::move(get.bind_data), get.GetColumnIds()};
  for (std::size_t i = 0; i + get.projected_input.size() < input.columns.size(); ++i) {
    Expr argument = build_.ref(input.columns[i]);
    if (i < get.input_table_types.size())
      argument = build_.cast(std::move(argument), get.input_table_types[i]);
    lateral.arguments.push_back(build_.compute(input.node, std::move(argument)));
  }
  for (std::size_t i = 0; i + get.projected_input.size() < get.types.size(); ++i) {
    lateral.results.push_back(build_.add_column(get.types[i]));
    if (get.ordinality_idx.IsValid() && i < lateral.function_columns.size() &&
        lateral.function_columns[i].GetPrimaryIndex() == get.ordinality_idx.GetIndex()) {
      lateral.ordinality = i;
    }
  }
  Columns columns = lateral.results;
  if (order_shows_) {
    if (!lateral.ordinality) {
      lateral.ordinality = lateral.results.size();
      lateral.results.push_back(build_.add_column(duckdb::LogicalType::BIGINT, "position"));
    }
    input.order.push_back({lateral.results[*lateral.ordinality]});
  }
  const Columns results = lateral.results;
  // An `Unnest` takes a batch at a time.
  if (!keeps_format_1_plan_ && get.function.GetName() == "unnest" && results.size() == 1 &&
      !lateral.ordinality &&
      build_.type(lateral.arguments[0]) == duckdb::LogicalType::LIST(build_.type(results[0]))) {
    Builder::stack(input.node, Unnest{lateral.arguments, results}, results);
  } else {
    Builder::stack(input.node, std::move(lateral), results);
  }
  for (const auto passed : get.projected_input) columns.push_back(input.columns[passed]);
  return {std::move(input.node), columns, input.order};
}

Relation Translator::values(duckdb::LogicalExpressionGet& op) {
  Relation input = translate(op.children[0]);
  const Columns columns = add_columns(op.types);
  Extend extend{columns};
  for (const auto& row : op.expressions) {
    auto& variant = extend.variants.emplace_back();
    for (const Expr& value : row) variant.push_back(rebind(*value, input));
  }
  if (order_shows_ && extend.variants.size() > 1) {
    extend.targets.push_back(build_.add_column(duckdb::LogicalType::BIGINT, "position"));
    input.order.push_back({extend.targets.back()});
    std::int64_t position = 0;
    for (auto& variant : extend.variants) variant.push_back(constant(duckdb::Value::BIGINT(++position)));
  }
  const Columns targets = extend.targets;
  Builder::stack(input.node, std::move(extend), targets);
  return {std::move(input.node), columns, input.order};
}

Relation Translator::empty(duckdb::LogicalOperator& op) {
  const Columns columns = add_columns(op.types);
  return {std::make_unique<Node>(Node{Union{}, {}, columns}), columns};
}

Relation Translator::filter(duckdb::LogicalFilter& op) {
  Relation relation = translate(op.children[0]);
  std::vector<Expr> conditions;
  for (const Expr& condition : op.expressions) split_conjunction(rebind(*condition, relation), conditions);
  for (Expr& condition : conditions) Builder::filter(relation.node, std::move(condition));
  return relation;
}

Relation Translator::unnest(duckdb::LogicalUnnest& op) {
  Relation relation = translate(op.children[0]);
  Unnest unnest;
  for (const Expr& expression : op.expressions) {
    Expr list = rebind(*expression->Cast<duckdb::BoundUnnestExpression>().Child(), relation);
    list = build_.cast(std::move(list), duckdb::LogicalType::LIST(expression->GetReturnType()));
    unnest.lists.push_back(build_.compute(relation.node, std::move(list)));
    unnest.elements.push_back(build_.add_column(expression->GetReturnType()));
  }
  relation.columns.insert(relation.columns.end(), unnest.elements.begin(), unnest.elements.end());
  unnest.is_numbered = op.expressions.back()->GetAlias() == kPositionsAlias;
  if (order_shows_ && !unnest.is_numbered) {
    Expr longest = constant(duckdb::Value::BIGINT(0));
    for (const ColumnId list : unnest.lists)
      longest = build_.call("greatest", std::move(longest), build_.call("len", build_.ref(list)));
    unnest.lists.push_back(build_.compute(relation.node, build_.call("range", std::move(longest))));
    unnest.elements.push_back(build_.add_column(duckdb::LogicalType::BIGINT, "position"));
    relation.order.push_back({unnest.elements.back()});
  }
  const Columns elements = unnest.elements;
  Builder::stack(relation.node, std::move(unnest), elements);
  return relation;
}

Relation Translator::limit(duckdb::LogicalLimit& op) {
  Relation relation = translate(op.children[0]);
  const std::uint64_t offset = constant_or(op.offset_val, 0);
  if (op.limit_val.Type() != duckdb::LimitNodeType::UNSET) {
    Builder::stack(relation.node, TopN{{}, relation.order, constant_or(op.limit_val, 0), offset});
  } else if (offset > 0) {
    const ColumnId number = build_.add_column(duckdb::LogicalType::BIGINT);
    RunningWindow numbering{{}, relation.order};
    numbering.calls.push_back({.name = "row_number", .method = Method::kRowNumber, .result = number});
    Builder::stack(relation.node, std::move(numbering), {number});
    Builder::filter(relation.node,
                    compare(duckdb::ExpressionType::COMPARE_GREATERTHAN, build_.ref(number),
                            constant(duckdb::Value::BIGINT(static_cast<std::int64_t>(offset)))));
  }
  return relation;
}

Relation Translator::union_all(duckdb::LogicalOperator& op) {
  std::vector<NodePtr> inputs;
  std::vector<Columns> sources;
  for (auto& child : op.children) {
    Relation input = translate(child);
    inputs.push_back(std::move(input.node));
    sources.push_back(input.columns);
  }
  Relation relation{build_.unite(std::move(inputs), std::move(sources))};
  relation.columns = relation.node->columns;
  return relation;
}

}  // namespace deltaic::plan
