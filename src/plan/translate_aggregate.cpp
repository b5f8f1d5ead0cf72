#include <unordered_map>

#include <duckdb/function/function_binder.hpp>

#include "plan/translator.hpp"
#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

using duckdb::ExpressionType;
using duckdb::LogicalType;
using duckdb::Value;

bool is_one_of(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// `CASE set WHEN 0 THEN ... END`: a bit for each of `groups`, set where the grouping set lacks that group.
Expr grouping_function(const Builder& build, ColumnId set, const duckdb::LogicalAggregate& op,
                       const duckdb::unsafe_vector<duckdb::ProjectionIndex>& groups) {
  duckdb::vector<Value> values;
  for (const auto& grouping_set : op.grouping_sets) {
    std::int64_t bits = 0;
    for (const auto group : groups) bits = bits << 1 | (grouping_set.contains(group) ? 0 : 1);
    values.push_back(Value::BIGINT(bits));
  }
  return build.call("list_extract", constant(Value::LIST(LogicalType::BIGINT, values)), build.ref(set));
}

/// DuckDB gives every aggregate the rows in one order, and queries rely on it: `list(a)` lines up with
/// `list(b)`, as a wide `PIVOT` needs, and `arg_max(a, t)` is of the same row as `arg_max(b, t)`. So calls
/// with one order break its ties alike, by the arguments of them all.
void break_ties_alike(std::vector<Call*> calls) {
  while (!calls.empty()) {
    const Order order = calls[0]->order;
    const auto alike = std::ranges::stable_partition(calls, [&](Call* call) { return call->order != order; });
    Columns ties;
    for (const Call* call : alike) ties = united(std::move(ties), {call->arguments[0]});
    if (ties.size() > 1) {
      for (Call* call : alike) {
        for (const ColumnId tie : ties) call->order.push_back({tie});
      }
    }
    calls.erase(alike.begin(), alike.end());
  }
}

}  // namespace

bool shows_row_order(const std::string& aggregate) {
  return aggregate.starts_with("arg") ||
         is_one_of(aggregate, {"list", "array_agg", "string_agg", "group_concat", "listagg", "first", "last",
                               "arbitrary", "min_by", "max_by"});
}

bool classify_linear(Call& call, const Types& arguments) {
  static const std::unordered_map<std::string, Linear> kByName = {
      {"count", Linear::kCount},
      {"count_star", Linear::kCount},
      {"regr_count", Linear::kCount},
      {"sum", Linear::kSum},
      {"fsum", Linear::kSum},
      {"kahan_sum", Linear::kSum},
      {"sumkahan", Linear::kSum},
      {"count_if", Linear::kSum},
      {"countif", Linear::kSum},
      {"avg", Linear::kAverage},
      {"mean", Linear::kAverage},
      {"favg", Linear::kAverage},
      {"bool_and", Linear::kBoolAnd},
      {"bool_or", Linear::kBoolOr},
      {"bit_and", Linear::kBitAnd},
      {"bit_or", Linear::kBitOr},
      {"bit_xor", Linear::kBitXor},
      {"var_samp", Linear::kVarSamp},
      {"variance", Linear::kVarSamp},
      {"var_pop", Linear::kVarPop},
      {"stddev", Linear::kStddevSamp},
      {"stddev_samp", Linear::kStddevSamp},
      {"stddev_pop", Linear::kStddevPop},
      {"sem", Linear::kSem},
      {"covar_samp", Linear::kCovarSamp},
      {"covar_pop", Linear::kCovarPop},
      {"corr", Linear::kCorr},
      {"regr_avgx", Linear::kRegrAvgX},
      {"regr_avgy", Linear::kRegrAvgY},
      {"regr_sxx", Linear::kRegrSxx},
      {"regr_syy", Linear::kRegrSyy},
      {"regr_sxy", Linear::kRegrSxy},
      {"regr_slope", Linear::kRegrSlope},
      {"regr_intercept", Linear::kRegrIntercept},
      {"regr_r2", Linear::kRegrR2},
  };
  const auto found = kByName.find(call.name);
  if (found == kByName.end()) return false;
  const bool bitwise = found->second >= Linear::kBitAnd && found->second <= Linear::kBitXor;
  const auto summable = [&](const LogicalType& type) {
    if (bitwise)
      return type.IsIntegral() && duckdb::GetTypeIdSize(type.InternalType()) <= sizeof(std::int64_t);
    return type == LogicalType::BOOLEAN ||
           (type.IsNumeric() && type != LogicalType::UHUGEINT && type != LogicalType::FLOAT);
  };
  if (found->second != Linear::kCount && !std::ranges::all_of(arguments, summable)) return false;
  call.method = Method::kLinear;
  call.linear = found->second;
  call.order.clear();
  return true;
}

void Translator::require(NodePtr& node, Call& call, Expr condition) {
  call.filter =
      build_.compute(node, both(call.filter ? build_.ref(*call.filter) : nullptr, std::move(condition)));
}

bool Translator::classify_extreme(NodePtr& node, Call& call) {
  const std::string& name = call.name;
  const Columns arguments = call.arguments;
  const bool greatest = name.find("max") != std::string::npos;
  if (arguments.size() == 1 && is_one_of(name, {"min", "max"})) {
    call.order = {{build_.comparable(node, arguments[0]), greatest}};
  } else if (arguments.size() == 1 && is_one_of(name, {"first", "arbitrary", "any_value", "last"})) {
    if (name == "any_value" && !call.order.empty())
      require(node, call, is_not_null(build_.ref(arguments[0])));
    for (SortKey& key : call.order) {
      if (name == "last") key = key.reversed();
    }
  } else if (arguments.size() == 2 && (name.starts_with("arg") || is_one_of(name, {"min_by", "max_by"}))) {
    if (!name.ends_with("_nulls_last")) {
      require(node, call,
              both(is_not_null(build_.ref(arguments[1])),
                   name.ends_with("_null") ? nullptr : is_not_null(build_.ref(arguments[0]))));
    }
    call.order.insert(call.order.begin(), {build_.comparable(node, arguments[1]), greatest});
  } else {
    return false;
  }
  call.method = Method::kExtreme;
  call.arguments = {build_.compute(node, build_.cast(build_.ref(arguments[0]), build_.type(call.result)))};
  return true;
}

Translator::WantedCall Translator::aggregate_call(Relation& input,
                                                  const duckdb::BoundAggregateExpression& aggregate) {
  const auto& function = aggregate.Function();
  Call call{.name = duckdb::StringUtil::Lower(function.GetName().GetIdentifierName()),
            .arguments = compute(input, aggregate.GetChildren()),
            .result = build_.add_column(aggregate.GetReturnType())};
  if (aggregate.GetFilter()) call.filter = compute(input, *aggregate.GetFilter());
  if (function.GetOrderDependent() == duckdb::AggregateOrderDependent::ORDER_DEPENDENT) {
    call.order = aggregate.GetOrderBys() ? compute(input, aggregate.GetOrderBys()->orders) : input.order;
    if (aggregate.IsDistinct() && !aggregate.GetOrderBys()) call.order.clear();
  }
  const bool exported = aggregate.StateExportMode() != duckdb::AggregateStateExportMode::NONE;
  if (exported ||
      !(classify_linear(call, build_.plan().types(call.arguments)) || classify_extreme(input.node, call))) {
    call.method = Method::kHolistic;
    call.function = aggregate.Copy();
  }
  if (exported && aggregate.GetOrderBys()) {
    // Such a state holds the rows with their sort keys, and is that of a wrapper which DuckDB adds last.
    auto& wrapper = call.function->Cast<duckdb::BoundAggregateExpression>();
    duckdb::FunctionBinder::BindSortedAggregate(build_.context(), wrapper, {}, nullptr);
    call.arguments = compute(input, wrapper.GetChildren());
  }
  const bool distinct = aggregate.IsDistinct() && call.method != Method::kExtreme;
  return {std::move(call), distinct};
}

/// Repeats each row for each grouping set, with NULL in the keys that the set lacks. Returns the column that
/// numbers the sets from one.
ColumnId Translator::expand_grouping_sets(NodePtr& node, Columns& keys, const duckdb::LogicalAggregate& op) {
  Extend extend{build_.copy_columns(keys)};
  extend.targets.push_back(build_.add_column(LogicalType::BIGINT, "grouping set"));
  for (const auto& set : op.grouping_sets) {
    auto& variant = extend.variants.emplace_back();
    for (std::size_t i = 0; i < keys.size(); ++i) {
      variant.push_back(set.contains(duckdb::ProjectionIndex(i)) ? build_.ref(keys[i])
                                                                 : build_.null(keys[i]));
    }
    variant.push_back(constant(Value::BIGINT(static_cast<std::int64_t>(extend.variants.size()))));
  }
  keys = extend.targets;
  Builder::stack(node, std::move(extend), keys);
  return keys.back();
}

/// The `Aggregate` reads a union of branches: the input's own rows, its distinct values for each DISTINCT
/// argument, and `seeds`, which are keys that have a group even without rows. Each call counts one branch.
void Translator::group(NodePtr& node, Columns& keys, std::vector<WantedCall> wanted, bool global,
                       std::vector<std::vector<Expr>> seeds) {
  struct Branch {
    bool distinct;
    Columns read;
    std::vector<Call*> calls;
  };
  std::vector<Branch> branches;
  for (auto& [call, distinct] : wanted) {
    const Columns read = columns_read(call);
    auto branch = std::ranges::find_if(branches, [&, is_distinct = distinct](const Branch& known) {
      return known.distinct == is_distinct && (!is_distinct || known.read == read);
    });
    if (branch == branches.end()) branch = branches.insert(branch, {distinct});
    branch->read = united(branch->read, read);
    branch->calls.push_back(&call);
  }
  if (branches.empty()) branches.push_back({false});

  // Each branch gives the keys and then what it reads.
  std::vector<NodePtr> inputs;
  std::vector<Columns> given;
  for (const Branch& branch : branches) {
    Columns columns = keys;
    columns.insert(columns.end(), branch.read.begin(), branch.read.end());
    Relation input{&branch == &branches.back() ? std::move(node) : build_.fork(node, columns)};
    input.columns = columns;
    if (branch.distinct) distinct(input, columns);
    inputs.push_back(std::move(input.node));
    given.push_back(input.columns);
  }
  for (auto& seed : seeds) {
    NodePtr& input = inputs.emplace_back(Builder::unit());
    Columns& columns = given.emplace_back();
    for (Expr& key : seed) columns.push_back(build_.compute(input, std::move(key)));
  }

  const std::size_t key_count = keys.size();
  const bool several = inputs.size() > 1;
  Columns all = given[0];
  if (several) {
    std::vector<Columns> sources;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Columns& source =
          sources.emplace_back(given[i].begin(), given[i].begin() + static_cast<std::ptrdiff_t>(key_count));
      for (std::size_t b = 0; b < branches.size(); ++b) {
        for (std::size_t c = key_count; c < given[b].size(); ++c) {
          source.push_back(b == i ? given[b][c] : build_.compute(inputs[i], build_.null(given[b][c])));
        }
        source.push_back(build_.compute(inputs[i], constant(Value::BOOLEAN(b == i))));
      }
    }
    node = build_.unite(std::move(inputs), std::move(sources));
    all = node->columns;
  } else {
    node = std::move(inputs[0]);
  }

  std::copy_n(all.begin(), key_count, keys.begin());
  std::size_t first = key_count;
  for (const Branch& branch : branches) {
    for (Call* call : branch.calls) {
      for_each_column(*call,
                      [&](ColumnId& column) { column = all[first + position_of(branch.read, column)]; });
      if (several) require(node, *call, build_.ref(all[first + branch.read.size()]));
    }
    first += branch.read.size() + 1;
  }
  std::vector<Call> calls;
  for (WantedCall& each : wanted) calls.push_back(std::move(each.call));
  build_.group(node, keys, std::move(calls), global);
}

Relation Translator::aggregate(duckdb::LogicalAggregate& op) {
  Relation input = translate(op.children[0]);
  Columns keys = compute(input, op.groups);
  std::vector<WantedCall> calls;
  Columns results;
  for (const Expr& expression : op.expressions) {
    calls.push_back(aggregate_call(input, expression->Cast<duckdb::BoundAggregateExpression>()));
    results.push_back(calls.back().call.result);
  }
  std::vector<Call*> ordered;
  for (auto& [call, distinct] : calls) {
    if (!distinct && shows_row_order(call.name)) ordered.push_back(&call);
  }
  break_ties_alike(std::move(ordered));

  const bool has_sets = op.grouping_sets.size() > 1 ||
                        (op.grouping_sets.size() == 1 && op.grouping_sets[0].size() < keys.size());
  std::vector<std::vector<Expr>> seeds;
  if (has_sets) {
    expand_grouping_sets(input.node, keys, op);
    for (std::size_t set = 0; set < op.grouping_sets.size(); ++set) {
      if (!op.grouping_sets[set].empty()) continue;
      auto& seed = seeds.emplace_back();
      for (const Expr& value : input.node->as<Extend>()->variants[set]) seed.push_back(value->Copy());
    }
  }
  group(input.node, keys, std::move(calls), keys.empty(), std::move(seeds));

  Columns columns(keys.begin(), keys.begin() + static_cast<std::ptrdiff_t>(op.groups.size()));
  columns.insert(columns.end(), results.begin(), results.end());
  for (const auto& groups : op.grouping_functions) {
    columns.push_back(build_.compute(input.node, has_sets ? grouping_function(build_, keys.back(), op, groups)
                                                          : constant(Value::BIGINT(0))));
  }
  return {std::move(input.node), columns};
}

/// Keeps one row for each value of `keys`.
void Translator::distinct(Relation& relation, Columns keys) {
  for (ColumnId& key : keys) key = build_.comparable(relation.node, key);
  const auto is_plain_key = [&](ColumnId column) {
    return contains(keys, column) && equal_means_identical(build_.type(column));
  };
  if (relation.order.empty() && std::ranges::all_of(relation.columns, is_plain_key)) {
    Builder::reduce(relation.node, Distinct{united({}, keys)}, relation.columns);
  } else {
    Builder::stack(relation.node, TopN{united({}, keys), relation.order, 1});
  }
  relation.order.clear();
}

Relation Translator::distinct(duckdb::LogicalDistinct& op) {
  Relation relation = translate(op.children[0]);
  if (op.order_by) relation.order = compute(relation, op.order_by->orders);
  if (op.distinct_type == duckdb::DistinctType::DISTINCT) relation.order.clear();
  distinct(relation, compute(relation, op.distinct_targets));
  return relation;
}

Relation Translator::set_operation(duckdb::LogicalSetOperation& op) {
  Relation relation = union_all(op);
  if (op.type == duckdb::LogicalOperatorType::LOGICAL_UNION) {
    if (!op.setop_all) distinct(relation, relation.columns);
    return relation;
  }

  // INTERSECT and EXCEPT count each row on both sides.
  NodePtr& node = relation.node;
  const ColumnId on_left = build_.add_column(LogicalType::BOOLEAN);
  node->columns.push_back(on_left);
  for (std::size_t side = 0; side < 2; ++side) {
    node->as<Union>()->sources[side].push_back(
        build_.compute(node->inputs[side], constant(Value::BOOLEAN(side == 0))));
  }
  std::vector<Call> calls;
  for (const ColumnId side : {on_left, build_.compute(node, negation(build_.ref(on_left)))}) {
    calls.push_back({.name = "count", .filter = side, .result = build_.add_column(LogicalType::BIGINT)});
  }
  const ColumnId left = calls[0].result;
  const ColumnId right = calls[1].result;
  Columns keys;
  for (ColumnId& column : relation.columns) {
    keys.push_back(build_.comparable(node, column));
    if (keys.back() == column && equal_means_identical(build_.type(column))) continue;
    calls.push_back({.name = "any",
                     .method = Method::kExtreme,
                     .arguments = {column},
                     .filter = on_left,
                     .result = build_.copy_column(column)});
    column = calls.back().result;
  }
  build_.group(node, keys, std::move(calls), false);

  const auto count = [&](ColumnId side) {
    return op.setop_all ? build_.ref(side)
                        : build_.call("least", build_.ref(side), constant(Value::BIGINT(1)));
  };
  const bool intersect = op.type == duckdb::LogicalOperatorType::LOGICAL_INTERSECT;
  const ColumnId copies =
      build_.compute(node, build_.call(intersect ? "least" : "-", count(left), count(right)));
  Builder::filter(
      node, compare(ExpressionType::COMPARE_GREATERTHAN, build_.ref(copies), constant(Value::BIGINT(0))));
  if (op.setop_all) {
    const ColumnId list = build_.compute(node, build_.call("range", build_.ref(copies)));
    Builder::stack(node, Unnest{{list}, {build_.add_column(LogicalType::BIGINT)}});
  }
  return relation;
}

}  // namespace deltaic::plan
