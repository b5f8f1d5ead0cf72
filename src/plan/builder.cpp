#include "plan/builder.hpp"

#include <duckdb/function/function_binder.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression_binder.hpp>

#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

/// A column of the node that already holds the value.
std::optional<ColumnId> find_computed(const Node& node, const duckdb::Expression& value) {
  const auto* extend = node.as<Extend>();
  for (std::size_t i = 0; extend != nullptr && extend->variants.size() == 1 && i < extend->targets.size();
       ++i) {
    if (extend->variants[0][i]->Equals(value)) return extend->targets[i];
  }
  const bool passes_rows =
      extend != nullptr || node.as<RunningWindow>() != nullptr || node.as<FrameWindow>() != nullptr;
  return passes_rows ? find_computed(*node.inputs[0], value) : std::nullopt;
}

}  // namespace

ColumnId Builder::add_column(duckdb::LogicalType type, std::string name) {
  const auto column = static_cast<ColumnId>(plan_.columns.size());
  plan_.columns.push_back({name.empty() ? "#" + std::to_string(column) : std::move(name), std::move(type)});
  return column;
}

ColumnId Builder::copy_column(ColumnId original) {
  ColumnInfo copy = plan_.columns[original];
  plan_.columns.push_back(std::move(copy));
  return static_cast<ColumnId>(plan_.columns.size() - 1);
}

Columns Builder::copy_columns(const Columns& originals) {
  Columns copies;
  for (const ColumnId original : originals) copies.push_back(copy_column(original));
  return copies;
}

Expr Builder::ref(ColumnId column) const {
  return reference(column, type(column), plan_.columns[column].name);
}

Expr Builder::cast(Expr value, const duckdb::LogicalType& type) const {
  return duckdb::BoundCastExpression::AddCastToType(context_, std::move(value), type);
}

Expr Builder::call_with(const char* function, duckdb::vector<Expr> arguments) const {
  return duckdb::FunctionBinder(context_).BindScalarFunction(duckdb::Identifier::DefaultSchema(), function,
                                                             std::move(arguments));
}

void Builder::stack(NodePtr& node, Operation operation, const Columns& added) {
  reduce(node, std::move(operation), united(node->columns, added));
}

void Builder::reduce(NodePtr& node, Operation operation, const Columns& columns) {
  auto top = std::make_unique<Node>(Node{std::move(operation), {}, united({}, columns)});
  top->inputs.push_back(std::move(node));
  node = std::move(top);
}

void Builder::filter(NodePtr& node, Expr condition) {
  if (!condition) return;
  if (node->as<Filter>() == nullptr) stack(node, Filter{});
  auto& conditions = node->as<Filter>()->conditions;
  if (std::ranges::none_of(conditions, [&](const Expr& known) { return known->Equals(*condition); })) {
    conditions.push_back(std::move(condition));
  }
}

ColumnId Builder::compute(NodePtr& node, Expr value) {
  const auto existing = as_column(*value);
  if (existing && type(*existing) == value->GetReturnType()) return *existing;
  if (const auto known = find_computed(*node, *value)) return *known;
  const auto* top = node->as<Extend>();
  if (top == nullptr || top->variants.size() != 1 || !only(columns_in(*value), top->targets).empty()) {
    stack(node, Extend{{}, std::vector<std::vector<Expr>>(1)});
  }
  auto& extend = *node->as<Extend>();
  const ColumnId column = add_column(value->GetReturnType(), value->GetAlias().GetIdentifierName());
  value->ClearAlias();
  extend.targets.push_back(column);
  extend.variants[0].push_back(std::move(value));
  node->columns.push_back(column);
  return column;
}

ColumnId Builder::comparable(NodePtr& node, ColumnId column) {
  Expr value = ref(column);
  duckdb::ExpressionBinder::PushCollation(context_, value, type(column));
  return compute(node, std::move(value));
}

NodePtr Builder::unit() { return std::make_unique<Node>(Node{Unit{}}); }

NodePtr Builder::join(JoinKind kind, NodePtr left, NodePtr right, std::vector<Expr> conditions,
                      ColumnId mark) {
  Columns added;
  if (kind == JoinKind::kMark) {
    added = {mark};
  } else if (kind != JoinKind::kSemi && kind != JoinKind::kAnti) {
    added = right->columns;
  }
  stack(left, Join{kind, std::move(conditions), mark}, added);
  left->inputs.push_back(std::move(right));
  return left;
}

NodePtr Builder::unite(std::vector<NodePtr> inputs, std::vector<Columns> sources) {
  Columns columns = copy_columns(sources[0]);
  return std::make_unique<Node>(Node{Union{std::move(sources)}, std::move(inputs), std::move(columns)});
}

void Builder::group(NodePtr& node, Columns& keys, std::vector<Call> calls, bool global) {
  const Columns grouped = united({}, keys);
  Columns columns;
  for (const ColumnId key : grouped) {
    if (equal_means_identical(type(key))) {
      columns.push_back(key);
      continue;
    }
    // The key's bytes say 0.0 for -0.0, and a month for 30 days. Show a value that some row really has.
    calls.push_back(
        {.name = "any", .method = Method::kExtreme, .arguments = {key}, .result = copy_column(key)});
    std::ranges::replace(keys, key, calls.back().result);
  }
  for (const Call& call : calls) columns.push_back(call.result);
  if (calls.empty() && !global) {
    reduce(node, Distinct{grouped}, columns);
  } else {
    reduce(node, Aggregate{grouped, std::move(calls), global}, columns);
  }
}

Call Builder::extreme(ColumnId column, bool greatest) {
  return {.name = greatest ? "max" : "min",
          .method = Method::kExtreme,
          .arguments = {column},
          .order = {{column, greatest}},
          .result = add_column(type(column))};
}

std::shared_ptr<SharedPlan> Builder::share(NodePtr node) {
  return plan_.shared.emplace_back(
      std::make_shared<SharedPlan>(SharedPlan{std::move(node), plan_.shared.size() + 1}));
}

NodePtr Builder::read(const std::shared_ptr<SharedPlan>& shared, const Columns& columns) {
  return std::make_unique<Node>(Node{Shared{shared, columns}, {}, copy_columns(columns)});
}

NodePtr Builder::fork(NodePtr& node, Columns& columns) {
  const Columns all = node->columns;
  const auto shared = share(std::move(node));
  node = std::make_unique<Node>(Node{Shared{shared, all}, {}, all});
  NodePtr other = read(shared, all);
  for (ColumnId& column : columns) column = other->columns[position_of(all, column)];
  return other;
}

}  // namespace deltaic::plan
