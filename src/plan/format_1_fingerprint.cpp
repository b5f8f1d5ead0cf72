// Format 1 hashed a text of the plan. Its words are stored, in effect, so none of them may change.
#include "base/hash.hpp"
#include "plan/fingerprint.hpp"
#include "plan/properties.hpp"

namespace deltaic::plan {
namespace {

class Format1Text {
 public:
  explicit Format1Text(const Plan& plan) : plan_(plan) {
    write(*plan.root, "");
    for (const auto& shared : plan.shared) {
      text += of("shared ", shared->number, ":\n");
      write(*shared->root, "  ");
    }
    text += of(plan.outputs, "1");
  }

  std::string text;

 private:
  struct Column {
    ColumnId id;
  };

  void write(const Node& node, const std::string& indent) {
    const auto [what, state] =
        std::visit([&](const auto& operation) { return line(operation, node); }, node.operation);
    const bool recomputes = node.as<Recompute>() != nullptr && !state.empty();
    text += of(indent, what, recomputes ? "  [recomputed; " : "  [incremental; ",
               state.empty() ? "no state" : "keeps " + state, "]", node.columns, "\n");
    for (const NodePtr& input : node.inputs) write(*input, indent + "  ");
  }

  template <class... Parts>
  std::string of(const Parts&... parts) const {
    return (one(parts) + ...);
  }
  /// Nothing if `items` is empty.
  std::string after(const char* words, const auto& items) const {
    return items.empty() ? "" : of(words, items);
  }
  std::string list(const auto& items, const char* separator = ", ") const {
    std::string joined;
    for (const auto& item : items) joined += (joined.empty() ? "" : separator) + one(item);
    return joined;
  }

  static std::string one(const std::string& words) { return words; }
  static std::string one(std::uint64_t number) { return std::to_string(number); }
  static std::string one(JoinKind kind) {
    return std::array{"inner", "left", "full", "semi", "anti", "mark", "single"}.at(
        static_cast<std::size_t>(kind));
  }
  std::string one(Column column) const { return of(column.id, ":", plan_.type(column.id).ToString()); }
  std::string one(const Columns& columns) const { return list(columns_from(columns)); }
  std::string one(const Expr& expression) const {
    return of(expression->ToString(), columns_in(*expression));
  }
  std::string one(const SortKey& key) const {
    return of(Column{key.column}, key.descending ? " DESC" : "", key.nulls_first ? " NULLS FIRST" : "");
  }
  std::string one(const Call& call) const {
    return of(Column{call.result}, " = ", call.name, "(", call.callback ? *call.callback + ": " : "",
              call.arguments, after(" ORDER BY ", call.order), ")",
              call.filter ? of(" FILTER ", Column{*call.filter}) : "", call.takes_peers ? " with ties" : "");
  }
  std::string one(const JoinKeys& keys) const {
    return keys.left.empty() ? "" : of(" on (", keys.left, ") = (", keys.right, ")");
  }
  std::string one(const Inequality& test) const {
    return of(" where ", Column{test.left}, test.descending ? " <" : " >", test.strict ? " " : "= ",
              Column{test.right});
  }
  template <class Item>
  std::string one(const std::vector<Item>& items) const {
    return list(items);
  }
  static std::vector<Column> columns_from(const Columns& ids) {
    std::vector<Column> columns;
    for (const ColumnId id : ids) columns.push_back({id});
    return columns;
  }
  std::string over(const auto& window) const {
    return after(" for each ", window.partition) + after(" by ", window.order);
  }

  /// What a node does, and what it keeps.
  using Line = std::pair<std::string, std::string>;
  Line line(const Scan& scan, const Node&) const {
    return {of("scan ", scan.table->id, ":", list(scan.sources)), ""};
  }
  Line line(const Gate& gate, const Node&) const {
    return {of("wait until ", Column{gate.time}, " is final"), "the waiting rows"};
  }
  Line line(const RangeStart& start, const Node&) const {
    return {of("the watermark less ", duckdb::Interval::ToString(duckdb::Interval::FromMicro(start.span))),
            ""};
  }
  static Line line(const Unit&, const Node&) { return {"one row", ""}; }
  Line line(const Filter& filter, const Node&) const {
    return {"filter " + list(filter.conditions, " AND "), ""};
  }
  Line line(const Extend& extend, const Node&) const {
    return {of("compute ", extend.targets, " = ", list(extend.variants, " | ")), ""};
  }
  Line line(const Unnest& unnest, const Node&) const { return {of("unnest ", unnest.lists), ""}; }
  Line line(const Lateral& lateral, const Node&) const {
    return {of("lateral ", lateral.function.GetName().GetIdentifierName(), "(", lateral.arguments, ")"), ""};
  }
  Line line(const Union& branches, const Node&) const {
    return {branches.sources.empty() ? "no rows" : of("union all", branches.sources), ""};
  }
  Line line(const Join& join, const Node&) const {
    const bool counts =
        join.kind == JoinKind::kSingle || (join.kind != JoinKind::kInner && !join.conditions.empty());
    const auto [left, right] = join.shared_index;
    return {of(join.kind, " join", join.keys, after(" where ", list(join.conditions, " AND "))),
            of(join.look_up ? "the look-up" : "both inputs", " by key",
               join.band ? of(" and in the order of ", Column{join.band->point}) : "",
               counts ? ", and each row's number of matches" : "",
               left ? of(", the left in shared index ", *left) : "",
               right ? of(", the right in shared index ", *right) : "")};
  }
  Line line(const Threshold& join, const Node&) const {
    return {of(join.kind, " join with a threshold", join.keys, join.inequality),
            "the rows in order, and the threshold"};
  }
  static Line line(const auto& /*later_operation*/, const Node&) { return {"not of format 1", ""}; }
  Line line(const AsofJoin& join, const Node&) const {
    return {of(join.kind, " ASOF join", join.keys, join.inequality),
            join.look_up ? "the look-up in order" : "both inputs in order"};
  }
  Line line(const Distinct& distinct, const Node&) const {
    return {of("distinct ", distinct.keys), "each row's weight"};
  }
  Line line(const Aggregate& aggregate, const Node& node) const {
    const auto uses = [&](Method method) {
      return std::ranges::count(aggregate.calls, method, &Call::method) > 0;
    };
    const char* extremes =
        is_append_only(*node.inputs[0]) ? ", with its winners" : ", and the values in order";
    return {of("aggregate ", aggregate.calls, after(" for each ", aggregate.keys)),
            of("one accumulator a group", uses(Method::kExtreme) ? extremes : "",
               uses(Method::kHolistic) ? ", and the rows, to read touched groups again" : "")};
  }
  Line line(const TopN& top, const Node& node) const {
    return {of("top ", top.limit, top.offset > 0 ? of(" after ", top.offset) : "", over(top)),
            is_append_only(*node.inputs[0]) ? "the winners" : "the winners, and all rows in order"};
  }
  Line line(const RunningWindow& window, const Node&) const {
    return {of("running window ", window.calls, over(window), after(", ties by ", window.ties)),
            "the rows in order, and checkpoints"};
  }
  Line line(const FrameWindow& window, const Node&) const {
    return {of("window ", window.functions, over(window), after(", ties by ", window.ties)),
            "the rows in order, and their results"};
  }
  Line line(const Shared& shared, const Node&) const { return {of("read shared ", shared.plan->number), ""}; }
  static Line line(const Recompute& part, const Node& node) {
    if (part.reason.empty()) return {"constant " + part.part->GetName(), ""};
    return {part.part ? part.part->GetName() : "the whole query",
            node.inputs.empty() ? "its last result" : "its inputs and its last result"};
  }

  const Plan& plan_;
};

}  // namespace

std::uint64_t format_1_fingerprint(const Plan& plan) {
  std::string text = Format1Text(plan).text;
  if (text.find("collate") != std::string::npos) text += duckdb::DuckDB::LibraryVersion();
  return hash64(text) | 1;
}

}  // namespace deltaic::plan
