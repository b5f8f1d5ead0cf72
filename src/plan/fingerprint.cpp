#include "plan/fingerprint.hpp"

#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include "base/hash.hpp"
#include "plan/properties.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::plan {
namespace {

/// Raise this when an operator comes to store its state in another way; views then rebuild theirs.
constexpr int kStateFormat = 1;

/// Writes down each field of a plan that its state or its results depend on. Each value ends with a zero.
class StructureWriter {
 public:
  explicit StructureWriter(const Plan& plan) : plan_(plan) {
    all(kStateFormat, *plan.root, plan.outputs);
    for (const auto& shared : plan.shared) all(shared->number, *shared->root);
    if (plan.cut) all(plan.cut->ends_on_shards, plan.cut->key);
  }

  std::string bytes;

 private:
  template <class... Values>
  void all(const Values&... values) {
    ((add(values), bytes += '\0'), ...);
  }

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    bytes += std::to_string(static_cast<std::int64_t>(number));
  }
  template <class Item>
  void add(const std::vector<Item>& items) {
    all(items.size());
    for (const Item& item : items) all(item);
  }
  template <class Item>
  void add(const std::optional<Item>& item) {
    if (item) add(*item);
  }
  /// By the order in which they appear here, since their ids also count the columns that nothing reads.
  void add(ColumnId column) { add(number_of(column)); }
  std::size_t number_of(ColumnId column) {
    return numbers_.try_emplace(column, numbers_.size()).first->second;
  }

  void add(const std::string& text) { bytes += text; }
  void add(const NodePtr& node) { add(*node); }
  void add(const Node& node) {
    // What an operator keeps may depend on whether its input's rows can leave.
    const bool keeps_less =
        (node.as<Aggregate>() != nullptr &&
         std::ranges::count(node.as<Aggregate>()->calls, Method::kExtreme, &Call::method) > 0) ||
        node.as<TopN>() != nullptr;
    all(node.operation.index(), keeps_less && is_append_only(*node.inputs[0]), node.columns, node.inputs);
    // Or on whether it can read them again.
    if (keeps_less || node.as<Threshold>() != nullptr)
      all(plan_.can_read_again && scan_under(*node.inputs[0]) != nullptr);
    for (const ColumnId column : node.columns) all(plan_.type(column).ToString());
    std::visit([&](const auto& operation) { add(operation); }, node.operation);
  }

  void add(const Expr& expression) {
    Expr numbered = expression->Copy();
    duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
        numbered, [&](const duckdb::Expression& column, Expr& owner) {
          owner = reference(0, column.GetReturnType(),
                            "#" + std::to_string(number_of(as_column(column).value())));
        });
    add(numbered->ToString());
  }
  void add(const SortKey& key) { all(key.column, key.descending, key.nulls_first); }
  void add(const JoinKeys& keys) { all(keys.left, keys.right); }
  void add(const Inequality& test) { all(test.left, test.right, test.strict, test.descending); }
  void add(const Band& band) { all(band.point); }
  void add(const Call& call) {
    all(call.name, call.method, call.arguments, call.filter, call.order, call.takes_peers, call.callback,
        call.result, plan_.type(call.result).ToString());
  }

  void add(const Scan& scan) { all(scan.table->id, scan.table->column_ids(scan.sources)); }
  void add(const Unit&) {}
  void add(const Filter& filter) { all(filter.conditions); }
  void add(const Extend& extend) { all(extend.targets, extend.variants); }
  void add(const Unnest& unnest) { all(unnest.lists); }
  void add(const Lateral& lateral) { all(lateral.function.GetName().GetIdentifierName(), lateral.arguments); }
  void add(const Union& branches) { all(branches.sources); }
  void add(const Join& join) {
    all(join.kind, join.keys, join.conditions, join.band, join.look_up, join.shared_index[0],
        join.shared_index[1]);
  }
  void add(const Equality& equality) { all(equality.left, equality.right, equality.matches_null); }
  /// The order of probes is no part of the state, but the keys of the inputs that the view keeps are.
  void add(const DeltaJoin& join) {
    all(join.equalities, join.conditions);
    for (const DeltaJoin::Input& input : join.inputs) all(input.kind, input.keys, input.conditions);
    for (const DeltaJoin::Access& access : join.accesses) {
      if (!join.inputs[access.input].is_stored) all(access.input, access.key);
    }
  }
  void add(const Threshold& join) { all(join.kind, join.keys, join.inequality); }
  void add(const AsofJoin& join) { all(join.kind, join.keys, join.inequality, join.look_up, join.ties); }
  void add(const Distinct& distinct) { all(distinct.keys); }
  void add(const Aggregate& aggregate) { all(aggregate.keys, aggregate.calls); }
  void add(const TopN& top) { all(top.partition, top.order, top.limit, top.offset, top.with_ties); }
  void add(const RunningWindow& window) {
    all(window.partition, window.order, window.ties, window.is_reversed, window.calls);
  }
  void add(const FrameWindow& window) { all(window.partition, window.order, window.ties, window.functions); }
  void add(const Shared& shared) { all(shared.plan->number); }
  void add(const Recompute& part) {
    all(part.reason.empty(), part.part ? std::optional(part.part->type) : std::nullopt);
  }
  void add(const Exchange& exchange) {
    all(exchange.way, exchange.key, exchange.is_from_head, exchange.is_reduced);
  }
  void add(const Gate& gate) { all(gate.time); }
  void add(const RangeStart& start) { all(start.span); }
  void add(const Clock& clock) { all(clock.value->ToString()); }
  void add(const Crossing& crossing) {
    all(crossing.test->ToString(), crossing.slack->ToString(), crossing.result);
  }
  void add(const Nearest& nearest) { all(nearest.crossing, nearest.value, nearest.result); }
  void add(const Recursion& recursion) {
    all(recursion.number, recursion.is_distinct, recursion.columns, recursion.sources[0],
        recursion.sources[1]);
  }
  void add(const Level& level) { all(level.number, level.columns); }
  void add(const Sessions& sessions) {
    all(sessions.partition, sessions.time, sessions.gap, sessions.start, sessions.end,
        sessions.frontier.has_value());
  }
  void add(const UserCall& call) {
    all(duckdb::StringUtil::Lower(call.function->name), call.arguments, call.result);
  }

  const Plan& plan_;
  std::map<ColumnId, std::size_t> numbers_;
};

}  // namespace

std::uint64_t fingerprint(const Plan& plan) {
  std::string bytes = StructureWriter(plan).bytes;
  // ICU's sort keys hold only within one of its versions, and it comes with DuckDB.
  if (bytes.find("collate") != std::string::npos) bytes += duckdb::DuckDB::LibraryVersion();
  return hash64(bytes) << 2 | 2;
}

}  // namespace deltaic::plan
