#include "plan/describe.hpp"

#include "plan/properties.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::plan {
namespace {

template <class Items, class Show>
std::string listed(const Items& items, Show show, const char* separator = ", ") {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : separator) + show(item);
  return text;
}

std::string clause(const char* words, const std::string& text) { return text.empty() ? "" : words + text; }

const char* to_string(JoinKind kind) {
  constexpr std::array kNames{"inner", "left", "full", "semi", "anti", "mark", "single"};
  return kNames.at(static_cast<std::size_t>(kind));
}

class Describer {
 public:
  explicit Describer(const Plan& plan) : plan_(plan) {}

  std::string text() {
    if (!plan_.why_uncut.empty())
      text_ += "at the head, which reads the shards' changes, as " + plan_.why_uncut + "\n";
    if (plan_.cut) {
      Columns key;
      for (const std::size_t place : plan_.cut->key) key.push_back(plan_.outputs[place]);
      text_ +=
          plan_.cut->ends_on_shards ? "on the shards" + clause(", by ", show(key)) + "\n" : "at the head\n";
    }
    write(*plan_.root, 0);
    for (const auto& shared : plan_.shared) {
      text_ += "shared " + std::to_string(shared->number) + ":\n";
      write(*shared->root, 1);
    }
    return text_;
  }

 private:
  struct Line {
    std::string what;
    std::string state;
  };

  void write(const Node& node, std::size_t depth) {
    const Line line =
        std::visit([&](const auto& operation) { return describe(operation, node); }, node.operation);
    const auto* part = node.as<Recompute>();
    const auto* clock = node.as<Clock>();
    const bool recomputed =
        (part != nullptr && !part->reason.empty()) || (clock != nullptr && !clock->reason.empty());
    text_ += std::string(2 * depth, ' ') + line.what + (recomputed ? "  [recomputed; " : "  [incremental; ") +
             (line.state.empty() ? "no state" : "keeps " + line.state) + "]\n";
    for (std::size_t i = 0; node.as<DeltaJoin>() != nullptr && i < node.inputs.size(); ++i)
      text_ += std::string(2 * depth + 2, ' ') + "- " + chain(node, i) + "\n";
    for (const NodePtr& input : node.inputs) write(*input, depth + 1);
  }

  std::string show(ColumnId column) const { return plan_.columns[column].name; }
  static std::string show(const Expr& expression) { return expression->ToString(); }
  std::string show(const SortKey& key) const {
    return show(key.column) + (key.descending ? " DESC" : "") + (key.nulls_first ? " NULLS FIRST" : "");
  }
  std::string show(const Call& call) const {
    return show(call.result) + " = " + call.name + "(" + (call.callback ? *call.callback + ": " : "") +
           show(call.arguments) +
           (call.method == Method::kHolistic ? clause(" ORDER BY ", show(call.order)) : "") + ")" +
           (call.filter ? " FILTER " + show(*call.filter) : "") + (call.takes_peers ? " with ties" : "");
  }
  template <class Item>
  std::string show(const std::vector<Item>& items, const char* separator = ", ") const {
    return listed(items, [&](const Item& item) { return show(item); }, separator);
  }
  std::string show(const JoinKeys& keys) const {
    return keys.left.empty() ? "" : " on (" + show(keys.left) + ") = (" + show(keys.right) + ")";
  }
  std::string show(const Equality& equality) const {
    return show(equality.left) + (equality.matches_null ? " IS NOT DISTINCT FROM " : " = ") +
           show(equality.right);
  }

  std::string show(const Inequality& test) const {
    return " where " + show(test.left) + (test.descending ? " <" : " >") + (test.strict ? " " : "= ") +
           show(test.right);
  }
  std::string over(const Columns& partition, const Order& order) const {
    return clause(" for each ", show(partition)) + clause(" by ", show(order));
  }
  std::string over(const auto& window) const {
    return over(window.partition, window.order) + clause(", ties by ", show(window.ties));
  }

  Line describe(const Scan& scan, const Node& node) const {
    return {"scan " + scan.table->name() + " (" + show(node.columns) + ")"};
  }
  Line describe(const Gate& gate, const Node&) const {
    return {"wait until " + show(gate.time) + " is final", "the waiting rows"};
  }
  static Line describe(const RangeStart& start, const Node&) {
    return {"the watermark less " + duckdb::Interval::ToString(duckdb::Interval::FromMicro(start.span))};
  }
  static Line describe(const Clock& clock, const Node&) { return {"the clock, as " + show(clock.value)}; }

  Line describe(const Crossing& crossing, const Node&) const {
    return {"test " + show(crossing.result) + " = " + show(crossing.test), "the rows by when they cross"};
  }

  Line describe(const Nearest& nearest, const Node&) const {
    return {"find " + show(nearest.result) + (nearest.is_above ? " = the least " : " = the greatest ") +
                show(nearest.value) + " where " + show(nearest.crossing.test),
            "the values in order, and the rows by when they pass one"};
  }

  Line describe(const Recursion& recursion, const Node&) const {
    return {"recursion " + std::to_string(recursion.number) + " of " + recursion.name + " (" +
                show(recursion.columns) + ")",
            recursion.is_distinct ? "each row's support at each level" : ""};
  }

  Line describe(const Level& level, const Node& node) const {
    return {"read recursion " + std::to_string(level.number) + " (" + show(node.columns) + ")"};
  }

  Line describe(const Sessions& sessions, const Node&) const {
    return {"sessions with a gap of " +
                duckdb::Interval::ToString(duckdb::Interval::FromMicro(sessions.gap)) +
                over(sessions.partition, {{sessions.time}}),
            sessions.frontier ? "the rows of open sessions" : "the rows in order"};
  }

  Line describe(const UserCall& call, const Node&) const {
    return {"call " + show(call.result) + " = " + call.function->name + "(" + show(call.arguments) + ")",
            "its results by argument"};
  }

  Line describe(const Exchange& exchange, const Node&) const {
    if (exchange.way == Exchange::Way::kOwnShare)
      return {"keep the shard's own by (" + show(exchange.key) + "), as " + exchange.reason};
    const std::string to = exchange.way == Exchange::Way::kByKey
                               ? "the shards by (" + show(exchange.key) + ")"
                           : exchange.way == Exchange::Way::kToHead ? "the head"
                                                                    : "every shard";
    return {std::string("cut: from the ") + (exchange.is_from_head ? "head" : "shards") + " to " + to +
            ", as " + exchange.reason};
  }

  static Line describe(const Unit&, const Node&) { return {"one row"}; }
  Line describe(const Filter& filter, const Node&) const {
    return {"filter " + show(filter.conditions, " AND ")};
  }
  Line describe(const Extend& extend, const Node&) const {
    const auto variant = [&](const std::vector<Expr>& values) { return show(values); };
    return {"compute " + show(extend.targets) + " = " + listed(extend.variants, variant, " | ")};
  }
  Line describe(const Unnest& unnest, const Node&) const { return {"unnest " + show(unnest.lists)}; }
  Line describe(const Lateral& lateral, const Node&) const {
    return {"lateral " + lateral.function.GetName() + "(" + show(lateral.arguments) + ")"};
  }
  static Line describe(const Union& branches, const Node&) {
    return {branches.sources.empty() ? "no rows" : "union all"};
  }
  Line describe(const Join& join, const Node&) const {
    const bool counts =
        join.kind == JoinKind::kSingle || (join.kind != JoinKind::kInner && !join.conditions.empty());
    return {to_string(join.kind) + (" join" + show(join.keys)) +
                clause(" where ", show(join.conditions, " AND ")),
            (join.look_up ? "the look-up" : "both inputs") + std::string(" by key") +
                (join.band ? " and in the order of " + show(join.band->point) : "") +
                (counts ? ", and each row's number of matches" : "") + in_shared_index(join, 0) +
                in_shared_index(join, 1)};
  }
  static std::string input_name(const Node& join, std::size_t input) {
    const Node* scan = scan_under(*join.inputs[input]);
    return scan != nullptr ? scan->as<Scan>()->table->name() : "input " + std::to_string(input + 1);
  }

  std::string chain(const Node& node, std::size_t input) const {
    const DeltaJoin& join = *node.as<DeltaJoin>();
    const auto probe = [&](const DeltaJoin::Probe& each) {
      const DeltaJoin::Access& access = join.accesses[each.access];
      return input_name(node, access.input) + " by (" + show(access.key) + ")";
    };
    return "a change of " + input_name(node, input) + " probes " +
           listed(join.chains[input].probes, probe, ", then ");
  }

  Line describe(const DeltaJoin& join, const Node& node) const {
    Line line{"delta join" + clause(" on ", show(join.equalities, " AND "))};
    for (std::size_t i = 0; i < join.inputs.size(); ++i) {
      const DeltaJoin::Input& input = join.inputs[i];
      if (input.kind == JoinKind::kInner) continue;
      line.what += std::string(", ") + to_string(input.kind) + " join " + input_name(node, i) + " on " +
                   show(input.keys, " AND ") + clause(" AND ", show(input.conditions, " AND "));
    }
    line.what += clause(" where ", show(join.conditions, " AND "));
    for (const DeltaJoin::Access& access : join.accesses) {
      if (join.inputs[access.input].is_stored) continue;
      line.state += (line.state.empty() ? "a private index of " : ", one of ") +
                    input_name(node, access.input) + " by (" + show(access.key) + ")";
    }
    return line;
  }

  static std::string in_shared_index(const Join& join, std::size_t side) {
    const auto number = join.shared_index.at(side);
    if (!number) return "";
    return (side == 0 ? ", the left" : ", the right") + (" in shared index " + std::to_string(*number));
  }
  Line describe(const Threshold& join, const Node&) const {
    return {to_string(join.kind) + (" join with a threshold" + show(join.keys)) + show(join.inequality),
            "the rows in order, and the threshold"};
  }
  Line describe(const AsofJoin& join, const Node&) const {
    return {to_string(join.kind) + (" ASOF join" + show(join.keys)) + show(join.inequality) +
                clause(", ties by ", show(join.ties)),
            join.look_up ? "the look-up in order" : "both inputs in order"};
  }
  Line describe(const Distinct& distinct, const Node&) const {
    return {"distinct " + show(distinct.keys), "each row's weight"};
  }
  Line describe(const Aggregate& aggregate, const Node& node) const {
    const auto uses = [&](Method method) {
      return std::ranges::count(aggregate.calls, method, &Call::method) > 0;
    };
    std::string state = "one accumulator a group";
    if (uses(Method::kExtreme))
      state += is_append_only(*node.inputs[0]) ? ", with its winners" : ", and the values in order";
    if (uses(Method::kHolistic)) state += ", and the rows, to read touched groups again";
    if (aggregate.gives_sums() && !uses(Method::kExtreme)) state.clear();
    return {(aggregate.gives_sums() ? "partial aggregate " : "aggregate ") + show(aggregate.calls) +
                clause(" for each ", show(aggregate.keys)),
            state};
  }
  Line describe(const TopN& top, const Node& node) const {
    return {"top " + std::to_string(top.limit) + (top.with_ties ? " with ties" : "") +
                (top.offset > 0 ? " after " + std::to_string(top.offset) : "") +
                over(top.partition, top.order),
            is_append_only(*node.inputs[0]) ? "the winners" : "the winners, and all rows in order"};
  }
  Line describe(const RunningWindow& window, const Node&) const {
    return {"running window " + show(window.calls) + over(window), "the rows in order, and checkpoints"};
  }
  Line describe(const FrameWindow& window, const Node&) const {
    return {"window " + show(window.functions) + over(window), "the rows in order, and their results"};
  }
  static Line describe(const Shared& shared, const Node&) {
    return {"read shared " + std::to_string(shared.plan->number)};
  }
  static Line describe(const Recompute& part, const Node& node) {
    if (part.reason.empty()) return {"constant " + part.part->GetName()};
    return {(part.part ? part.part->GetName() : "the whole query") + ": " + part.reason,
            node.inputs.empty() ? "its last result" : "its inputs and its last result"};
  }

  const Plan& plan_;
  std::string text_;
};

}  // namespace

std::string describe(const Plan& plan) { return Describer(plan).text(); }

}  // namespace deltaic::plan
