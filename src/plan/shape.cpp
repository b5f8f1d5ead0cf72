#include "plan/shape.hpp"

#include <duckdb/planner/expression/bound_aggregate_expression.hpp>

#include "plan/meaning.hpp"
#include "plan/properties.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::plan {
namespace {

/// Casts come and go with the types, and with them computed columns and the bounds between filters. So only
/// the other nodes get a line, with the conditions that their inputs have passed.
class ShapeWriter {
 public:
  ShapeWriter(const Plan& plan, const store::Snapshot& earlier) : plan_(plan), earlier_(earlier) {}

  Shape finish() {
    for (const auto& shared : plan_.shared) write(*shared->root);
    write(*plan_.root);
    for (const auto& [column, meaning] : namer_.columns)
      shape_.columns[column] = meaning.name + (meaning.may_sign_zero ? " or -0" : "");
    for (const ColumnId column : plan_.outputs) shape_.text += "," + shape_.columns.at(column);
    if (!is_known_) shape_.text.clear();
    return std::move(shape_);
  }

 private:
  using Names = std::set<std::string>;

  void write(const Node& node) {
    const Names conditions = visit(node);
    shape_.text += " where " + show(conditions) + "\n";
  }

  Names visit(const Node& node) {
    const auto* extend = node.as<Extend>();
    const auto* filter = node.as<Filter>();
    if (filter == nullptr && (extend == nullptr || extend->variants.size() != 1)) {
      for (const NodePtr& input : node.inputs) write(*input);
      shape_.nodes.emplace(&node, shape_.nodes.size());
      shape_.text += std::visit([&](const auto& operation) { return line(operation, node); }, node.operation);
      return {};
    }
    Names conditions = visit(*node.inputs[0]);
    const bool is_repeated = !is_append_only(*node.inputs[0]);
    for (std::size_t i = 0; extend != nullptr && i < extend->targets.size(); ++i)
      namer_.columns[extend->targets[i]] = namer_.of(*extend->variants[0][i], is_repeated);
    if (filter != nullptr) conditions.merge(names(filter->conditions));
    return conditions;
  }

  const Meaning& meaning(ColumnId column) const { return namer_.columns.at(column); }
  std::string here() const { return "node " + std::to_string(shape_.nodes.size()) + " "; }
  void name_result(ColumnId column, const std::string& name) {
    namer_.columns[column] = {here() + name, plan_.type(column)};
  }

  /// For a column that holds any one of `sources`.
  void name_choice(ColumnId column, const std::vector<Meaning>& sources) {
    Meaning choice{here(), duckdb::LogicalType::SQLNULL};
    for (const Meaning& source : sources) {
      choice.name += "|" + source.name;
      choice.may_sign_zero |= source.may_sign_zero;
      if (keeps_values(source.domain, choice.domain) && !source.domain.IsIntegral()) continue;
      const bool is_first = choice.domain.id() == duckdb::LogicalTypeId::SQLNULL;
      if (is_first || !source.domain.IsIntegral() || !choice.domain.IsIntegral())
        choice.domain = is_first ? source.domain : plan_.type(column);
    }
    namer_.columns[column] = std::move(choice);
  }

  Names names(const std::vector<Expr>& conditions) {
    Names found;
    for (const Expr& condition : conditions) found.insert(namer_.of(*condition, true).name);
    return found;
  }
  Names names(const Columns& columns) const {
    Names found;
    for (const ColumnId column : columns) found.insert(meaning(column).name);
    return found;
  }
  static std::string show(const Names& names) {
    std::string text;
    for (const std::string& name : names) text += name + ",";
    return "(" + text + ")";
  }
  std::string show(const Order& order) const {
    std::string text = " by ";
    for (const SortKey& key : order)
      text +=
          meaning(key.column).name + (key.descending ? " DESC" : "") + (key.nulls_first ? " FIRST," : ",");
    return text;
  }
  std::string show(JoinKind kind, const JoinKeys& keys) const {
    Names pairs;
    for (std::size_t i = 0; i < keys.left.size(); ++i)
      pairs.insert(meaning(keys.left[i]).name + "=" + meaning(keys.right[i]).name);
    return std::to_string(static_cast<int>(kind)) + show(pairs);
  }
  std::string show(const Inequality& test) const {
    return show(Order{{test.left, test.descending, test.strict}, {test.right}});
  }

  std::string name_call(const Call& call) {
    Namer::Operands arguments;
    for (const ColumnId column : call.arguments) arguments.push_back({meaning(column), plan_.type(column)});
    const std::string details = here() + std::to_string(static_cast<int>(call.method)) + show(call.order) +
                                (call.filter ? " if " + meaning(*call.filter).name : "") +
                                (call.takes_peers ? " with ties" : "") + call.callback.value_or("");
    const duckdb::FunctionData* bound =
        call.function ? call.function->Cast<duckdb::BoundAggregateExpression>().BindInfo().get() : nullptr;
    namer_.columns[call.result] =
        namer_.of_aggregate(call.name, arguments, details, bound, plan_.type(call.result));
    return meaning(call.result).name;
  }

  // Each of these names the columns that the node adds, and says what it does.
  std::string line(const Scan& scan, const Node& node) {
    const auto table = earlier_.objects.find(scan.table->id);
    is_known_ &= table != nullptr;
    for (std::size_t i = 0; i < node.columns.size(); ++i) {
      const ColumnId column = node.columns[i];
      name_result(column, std::to_string(scan.sources[i]));
      if (!is_known_ || scan.sources[i] >= table->definition->columns.size()) continue;
      const store::Column& was = table->definition->columns[scan.sources[i]];
      // A column that has taken its first number or date is still open to wider ones.
      const bool is_blank =
          was.is_untyped && (was.type.IsNested() || !store::are_alike(was.type, plan_.type(column)));
      is_known_ = is_blank || keeps_values(was.type, plan_.type(column));
      namer_.columns[column].domain = is_blank && was.type != plan_.type(column) && !was.type.IsNested()
                                          ? duckdb::LogicalType::SQLNULL
                                          : was.type;
    }
    return "scan " + std::to_string(scan.table->id) + (scan.is_stream ? " once" : "");
  }
  static std::string line(const Unit&, const Node&) { return "unit"; }
  static std::string line(const Filter&, const Node&) { return "filter"; }
  std::string line(const Extend& extend, const Node& node) {
    for (std::size_t i = 0; i < extend.targets.size(); ++i) {
      std::vector<Meaning> values;
      for (const auto& variant : extend.variants)
        values.push_back(namer_.of(*variant[i], !is_append_only(*node.inputs[0])));
      name_choice(extend.targets[i], values);
    }
    return "variants " + std::to_string(extend.variants.size());
  }
  std::string line(const Unnest& unnest, const Node&) {
    for (std::size_t i = 0; i < unnest.lists.size(); ++i) {
      Meaning element = meaning(unnest.lists[i]);
      if (element.domain.id() == duckdb::LogicalTypeId::LIST)
        element.domain = duckdb::LogicalType(duckdb::ListType::GetChildType(element.domain));
      element.name = here() + element.name;
      namer_.columns[unnest.elements[i]] = std::move(element);
    }
    return "unnest " + show(names(unnest.lists));
  }
  std::string line(const Lateral& lateral, const Node&) {
    std::string text = "lateral " + lateral.function.GetName();
    for (const ColumnId column : lateral.arguments)
      text += meaning(column).name + plan_.type(column).ToString();
    for (std::size_t i = 0; i < lateral.results.size(); ++i)
      name_result(lateral.results[i], std::to_string(i));
    return text;
  }
  std::string line(const Union& branches, const Node& node) {
    for (std::size_t i = 0; i < node.columns.size(); ++i) {
      std::vector<Meaning> values;
      for (const Columns& sources : branches.sources) values.push_back(meaning(sources[i]));
      name_choice(node.columns[i], values);
    }
    return "union " + std::to_string(branches.sources.size());
  }
  std::string line(const Shared& shared, const Node& node) {
    for (std::size_t i = 0; i < node.columns.size(); ++i)
      name_choice(node.columns[i], {meaning(shared.sources[i])});
    return "shared " + std::to_string(shared.plan->number);
  }
  std::string line(const Join& join, const Node&) {
    if (join.kind == JoinKind::kMark) name_result(join.mark, "mark");
    return "join " + show(join.kind, join.keys) + show(names(join.conditions)) +
           std::to_string(join.look_up.value_or(2));
  }
  /// A view with a delta join or a cut can be rebuilt, so its state is never converted.
  template <class Other>
    requires std::is_same_v<Other, DeltaJoin> || std::is_same_v<Other, Exchange>
  std::string line(const Other&, const Node& node) {
    is_known_ = false;
    for (const ColumnId column : node.columns) name_result(column, "");
    return "";
  }

  std::string line(const Level& level, const Node&) {
    for (std::size_t i = 0; i < level.columns.size(); ++i) name_result(level.columns[i], std::to_string(i));
    return "level " + std::to_string(level.number);
  }

  std::string line(const Recursion& recursion, const Node&) {
    std::string text = recursion.is_distinct ? "recursion " : "recursion with copies ";
    for (std::size_t i = 0; i < recursion.columns.size(); ++i) {
      name_choice(recursion.columns[i], {meaning(recursion.sources[0][i]), meaning(recursion.sources[1][i])});
      text += meaning(recursion.columns[i]).name + ",";
    }
    return text;
  }

  /// On values of other types, the search might end at another time.
  std::string line(const Crossing& crossing, const Node&) {
    name_result(crossing.result, "outcome");
    name_result(crossing.place[0], "slack");
    name_result(crossing.place[1], "time");
    namer_.columns[Crossing::kTime] = {"now", duckdb::LogicalType::TIMESTAMP_TZ};
    std::string text = "crossing " + namer_.of(*crossing.test, true).name;
    for (const ColumnId column : without(columns_in(*crossing.test), {Crossing::kTime}))
      text += plan_.type(column).ToString();
    return text;
  }

  std::string line(const Nearest& nearest, const Node& node) {
    name_result(nearest.result, "nearest");
    return "nearest " + line(nearest.crossing, node);
  }

  std::string line(const Clock& clock, const Node& node) {
    for (const ColumnId column : node.columns) name_result(column, "clock");
    return "clock " + clock.value->ToString();
  }

  std::string line(const Sessions& sessions, const Node&) {
    name_result(sessions.start, "start");
    name_result(sessions.end, "end");
    return "sessions " + show(names(sessions.partition)) + meaning(sessions.time).name +
           std::to_string(sessions.gap);
  }

  /// Its results are stored by the types of its arguments too.
  std::string line(const UserCall& call, const Node&) {
    name_result(call.result, "result");
    std::string text = "call " + call.function->name;
    for (const ColumnId column : call.arguments) text += meaning(column).name + plan_.type(column).ToString();
    return text;
  }
  std::string line(const Threshold& join, const Node&) {
    if (join.kind == JoinKind::kMark) name_result(join.mark, "mark");
    return "threshold " + show(join.kind, join.keys) + show(join.inequality);
  }
  std::string line(const AsofJoin& join, const Node&) const {
    return "asof " + show(join.kind, join.keys) + show(join.inequality) + show(join.ties) +
           std::to_string(join.look_up.value_or(2));
  }
  // These three can stand for one another, since a key of doubles needs more than a `Distinct`.
  std::string line(const Distinct& distinct, const Node&) const {
    return "group " + show(names(distinct.keys));
  }
  std::string line(const Aggregate& aggregate, const Node&) {
    Names calls;
    for (const Call& call : aggregate.calls) {
      if (shows_key(call, aggregate)) {
        namer_.columns[call.result] = meaning(call.arguments[0]);
      } else {
        calls.insert(name_call(call));
      }
    }
    return "group " + show(names(aggregate.keys)) + (calls.empty() && !aggregate.global ? "" : show(calls));
  }
  std::string line(const TopN& top, const Node& node) const {
    std::string groups = "group " + show(names(top.partition));
    if (top.limit == 1 && top.offset == 0 && top.order.empty() && !top.partition.empty() &&
        std::ranges::includes(names(top.partition), names(node.columns)))
      return groups;
    return groups + show(top.order) + std::to_string(top.limit) + " after " + std::to_string(top.offset);
  }
  std::string line(const RunningWindow& window, const Node&) {
    std::string text = "running " + show(names(window.partition)) + show(window.order) + show(window.ties);
    for (const Call& call : window.calls) text += name_call(call) + ",";
    return text;
  }
  std::string line(const FrameWindow& window, const Node&) {
    std::string text = "frames " + show(names(window.partition)) + show(window.order) + show(window.ties);
    for (std::size_t i = 0; i < window.functions.size(); ++i) {
      Meaning& result = namer_.columns[window.results[i]] = namer_.of(*window.functions[i], true);
      result.name = here() + result.name;
      text += result.name + ",";
    }
    return text;
  }
  std::string line(const Recompute& part, const Node&) {
    is_known_ &= part.reason.empty();
    for (std::size_t i = 0; i < part.results.size(); ++i) name_result(part.results[i], std::to_string(i));
    return "constant";
  }
  std::string line(const Gate& gate, const Node&) const { return "gate " + meaning(gate.time).name; }
  std::string line(const RangeStart& start, const Node& node) {
    for (const ColumnId column : node.columns) name_result(column, "start");
    return "range " + std::to_string(start.span);
  }

  const Plan& plan_;
  const store::Snapshot& earlier_;
  Namer namer_;
  Shape shape_;
  bool is_known_ = true;
};

}  // namespace

Shape shape_of(const Plan& plan, const store::Snapshot& earlier) {
  return ShapeWriter(plan, earlier).finish();
}

bool shows_key(const Call& call, const Aggregate& aggregate) {
  return call.name == "any" && !call.filter && contains(aggregate.keys, call.arguments[0]);
}

}  // namespace deltaic::plan
