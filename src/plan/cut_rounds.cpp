// What is done to a cut plan once its columns are settled.
#include "deltaic/error.hpp"
#include "plan/cut.hpp"
#include "store/rows/table_scan.hpp"
#include "zset/encoding.hpp"

namespace deltaic::plan {
namespace {

/// Puts an operation between an exchange and its input. The exchange then sends the operation's columns.
void put_before(Node& exchange, Operation operation, const Columns& columns) {
  Builder::reduce(exchange.inputs[0], std::move(operation), columns);
  exchange.columns = columns;
  exchange.as<Exchange>()->is_reduced = true;
}

/// Whether the call's result over all rows is its result over its results for parts of them.
bool goes_by_parts(const Call& call) {
  const auto orders_by_value = [&](const SortKey& key) {
    return key.column == call.arguments[0] && !key.nulls_first;
  };
  return call.method == Method::kLinear ||
         (call.method == Method::kExtreme && std::ranges::all_of(call.order, orders_by_value));
}

void reduce_first(Builder& build, Aggregate& aggregate, Node& exchange) {
  if (const auto call = std::ranges::find_if_not(aggregate.calls, goes_by_parts);
      call != aggregate.calls.end()) {
    exchange.as<Exchange>()->reason += ", and " + call->name + " cannot be computed in parts";
    return;
  }
  if (!std::ranges::all_of(build.plan().types(aggregate.keys), equal_means_identical)) return;
  Aggregate partial{.keys = aggregate.keys, .sums = build.add_column(duckdb::LogicalType::BLOB, "sums")};
  Columns columns = united(aggregate.keys, {*partial.sums});
  for (Call& call : aggregate.calls) {
    Call& own = partial.calls.emplace_back(
        Call{call.name, call.method, call.linear, call.arguments, call.filter, call.order});
    own.result = build.copy_column(call.result);
    if (call.method == Method::kLinear) continue;
    columns.push_back(own.result);
    call.filter.reset();
    for_each_column(call, [&](ColumnId& column) { column = own.result; });
  }
  aggregate.sums = partial.sums;
  aggregate.summed_columns = exchange.inputs[0]->columns;
  put_before(exchange, std::move(partial), columns);
}

void reduce_first(Builder& build, Node& node) {
  Node& below = *node.inputs[0];
  auto* exchange = below.as<Exchange>();
  if (exchange == nullptr || exchange->is_from_head || exchange->way == Exchange::Way::kOwnShare) return;
  exchange->nets = node.as<Distinct>() != nullptr;
  if (auto* aggregate = node.as<Aggregate>()) reduce_first(build, *aggregate, below);
  if (const auto* top = node.as<TopN>()) {
    const std::uint64_t rows = top->limit + std::min(top->offset, UINT64_MAX - top->limit);
    put_before(below, TopN{top->partition, top->order, rows, 0, top->with_ties}, Columns(below.columns));
  }
}

/// Returns how many rounds must be over before the node can run.
std::size_t number_exchanges(Node& node, Cut& cut,
                             const std::map<const SharedPlan*, std::size_t>& of_shared) {
  if (const auto* shared = node.as<Shared>()) return of_shared.at(shared->plan.get());
  std::size_t rounds = 0;
  for (const NodePtr& input : node.inputs)
    rounds = std::max(rounds, number_exchanges(*input, cut, of_shared));
  auto* exchange = node.as<Exchange>();
  if (exchange == nullptr || exchange->way == Exchange::Way::kOwnShare) return rounds;
  exchange->number = cut.exchanges++;
  exchange->round = rounds;
  return rounds + 1;
}

/// The head numbers a split table's rows by its changelog, so a row's id can change when that is trimmed.
void refuse_row_ids(const Node& node) {
  const auto* scan = node.as<Scan>();
  if (scan != nullptr && scan->table->definition->is_split &&
      std::ranges::count(scan->sources, store::kRowIdColumn) > 0)
    throw QueryError("this query runs at the head, so it cannot use the rowid of " + scan->table->name());
}

}  // namespace

void finish_cut(Builder& build) {
  Plan& plan = build.plan();
  if (!plan.cut) return std::as_const(plan).for_each_node(refuse_row_ids);
  plan.for_each_node([&](NodePtr& node) {
    if (node->inputs.size() == 1) reduce_first(build, *node);
  });
  std::map<const SharedPlan*, std::size_t> of_shared;
  for (const auto& shared : plan.shared)
    of_shared[shared.get()] = number_exchanges(*shared->root, *plan.cut, of_shared);
  plan.cut->rounds = number_exchanges(*plan.root, *plan.cut, of_shared);
}

}  // namespace deltaic::plan
