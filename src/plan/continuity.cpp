#include "plan/continuity.hpp"

#include "base/check.hpp"
#include "plan/properties.hpp"
#include "plan/time_trace.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::plan {
namespace {

/// What is known about the rows of a node that reads a stream.
struct Timing {
  /// The event times of the stream rows behind a row, less its anchor.
  Span context;
  Traces columns;
  /// The columns that are lists of traced times.
  Traces lists;
  /// Expressions that read a traced column, but do not follow time.
  std::map<ColumnId, std::string> untraced;
  /// For columns from the right of a join, of which the anchor would give only loose bounds.
  std::map<ColumnId, Span> known_contexts;

  /// The event times behind a row, less the value of a traced column.
  Span context_of(ColumnId column) const {
    const auto known = known_contexts.find(column);
    return known != known_contexts.end() ? known->second : context - columns.at(column).offset;
  }
};

/// The conditions of a join say that the left time is at least the right one, or at most.
struct Link {
  Trace left;
  Trace right;
};

class Analysis {
 public:
  Analysis(Builder& build, const store::Transaction& transaction)
      : build_(build), plan_(build.plan()), transaction_(transaction), tracer_(build) {}

  void run() {
    choose_streams();
    for (const auto& shared : plan_.shared) shared_[shared.get()] = visit(shared->root);
    const std::optional<Timing> timing = visit(plan_.root);
    if (!timing)
      throw NotContinuous(
          "it reads no table with append_only = true, so there is no stream of rows to follow");
    const auto time = std::ranges::find_if(plan_.outputs,
                                           [&](ColumnId column) { return timing->columns.contains(column); });
    if (time == plan_.outputs.end()) {
      if (result_.keeps_state)
        refuse("none of its columns follows event time", *timing, plan_.outputs,
               "select the time or its bucket");
    } else {
      const Trace& trace = timing->columns.at(*time);
      result_.time_output = static_cast<std::size_t>(time - plan_.outputs.begin());
      result_.lookback = -timing->context_of(*time).low;
      result_.lookahead = timing->context_of(*time).high;
      result_.frontier = trace.frontier;
      // If any row waits, all do, so that the table's watermark tells which have been written.
      result_.holds_rows = !is_append_only(*plan_.root) || !result_.gates.empty();
      if (result_.holds_rows) {
        hold_until_final(plan_.root, trace.source);
        // A coarser time, computed above that gate, is complete only later.
        const auto source = timing->columns.find(trace.source);
        if (source == timing->columns.end() || source->second.twin != trace.twin)
          Builder::stack(plan_.root, Gate{*time, trace.frontier});
      }
    }
    plan_.continuity = std::move(result_);
  }

 private:
  using Result = std::optional<Timing>;

  void choose_streams() {
    std::map<ColumnId, Scan*> candidates;  // In the order of the query's text.
    plan_.for_each_node([&](NodePtr& node) {
      auto* scan = node->as<Scan>();
      if (scan == nullptr) return;
      const store::Kind& kind = scan->table->definition->kind;
      if (kind.is_append_only()) candidates[node->columns[0]] = scan;
      if (kind.timing().event_time.empty()) return;
      if (!kind.is_append_only())
        throw NotContinuous(scan->table->name() +
                            " has an event_time, but its rows can change; set append_only = true on it");
      add_stream(*scan);
    });
    if (!result_.streams.empty()) return;
    for (const auto& [column, scan] : candidates) {
      if (scan->table->id == candidates.begin()->second->table->id) add_stream(*scan);
    }
  }

  void add_stream(Scan& scan) {
    scan.is_stream = true;
    result_.streams.insert(scan.table->id);
  }

  /// Throws, naming any of `columns` that lost track of time.
  [[noreturn]] void refuse(const std::string& what, const Timing& timing, const Columns& columns,
                           const std::string& rewrite) const {
    const auto lost =
        std::ranges::find_if(columns, [&](ColumnId column) { return timing.untraced.contains(column); });
    const store::ObjectPtr stream = transaction_.get(*result_.streams.begin());
    if (stream->kind().timing().event_time.empty())
      throw NotContinuous(what + ", and " + stream->name() +
                          " has no time column; give it one with event_time");
    throw NotContinuous(
        what +
        (lost == columns.end() ? "" : ": " + timing.untraced.at(*lost) + " does not follow event time") +
        "; " + rewrite);
  }

  Result visit(NodePtr& node) {
    std::vector<Result> inputs;
    for (NodePtr& input : node->inputs) inputs.push_back(visit(input));
    const auto* part = node->as<Recompute>();
    const auto is_stream = [&](store::ObjectId table) {
      return result_.streams.contains(table) || !transaction_.get(table)->kind().timing().event_time.empty();
    };
    const bool reads_stream = std::ranges::any_of(inputs, &Result::has_value);
    if (part != nullptr &&
        (part->is_volatile || reads_stream || std::ranges::any_of(part->tables, is_stream))) {
      throw NotContinuous(part->reason + (part->is_volatile ? "; compute the rows from stored values alone"
                                                            : "; use a materialized view"));
    }
    if (!reads_stream && !inputs.empty()) return std::nullopt;
    Result timing =
        std::visit([&](auto& operation) { return follow(operation, *node, inputs); }, node->operation);
    if (!timing) return timing;
    std::erase_if(timing->columns,
                  [&](const auto& column) { return !contains(node->columns, column.first); });
    for (auto& [column, trace] : timing->columns) {
      if (!is_row_wise(*node)) trace.source = column;
      if (!trace.twin) std::tie(trace.twin, trace.shift) = std::pair(column, 0);
      node->lookaheads[column] = timing->context_of(column).high;
    }
    frontiers_[node.get()] = timing->columns;
    return timing;
  }

  static bool is_row_wise(const Node& node) {
    return node.as<Filter>() != nullptr || node.as<Extend>() != nullptr || node.as<UserCall>() != nullptr;
  }

  /// Puts a gate on the nearest node that keeps state. So no expression above it meets a value that is not
  /// final. Returns what is known of `source` there.
  const Trace& hold_until_final(NodePtr& top, ColumnId source) {
    NodePtr* node = &top;
    while (is_row_wise(**node)) node = (*node)->inputs.data();
    const Trace& held = frontiers_.at(node->get()).at(source);
    const auto lookaheads = (*node)->lookaheads;
    Builder::stack(*node, Gate{source, held.frontier});
    (*node)->lookaheads = lookaheads;
    result_.gates.push_back(held.frontier);
    return held;
  }

  /// Makes a column final only once `other` has passed every value that `own` can have in the same row.
  void wait_for(const Frontier& other, const Trace& own, ColumnId column, Trace& trace) const {
    const Frontier reached = tracer_.shifted(other, -difference(own, trace).high, plan_.type(column));
    trace.frontier.insert(trace.frontier.end(), reached.begin(), reached.end());
  }

  // Each of these gives the timing of one kind of node, of which some input, if it has any, reads a stream.
  template <class Other>
  Result follow(Other&, Node&, std::vector<Result>& inputs) {
    return inputs.empty() ? std::nullopt : std::move(inputs[0]);
  }

  Result follow(Scan& scan, Node& node, std::vector<Result>&) {
    if (!scan.is_stream) return std::nullopt;
    Timing timing;
    for (std::size_t i = 0; i < node.columns.size(); ++i) {
      if (scan.sources[i] != store::time_column(*scan.table->definition)) continue;
      timing.columns[node.columns[i]].frontier = {
          {scan.table->id, reference(0, plan_.type(node.columns[i]), "time")}};
    }
    return timing;
  }

  Result follow(Shared& shared, Node& node, std::vector<Result>&) {
    const Result& original = shared_.at(shared.plan.get());
    if (!original) return std::nullopt;
    Timing timing{original->context};
    for (std::size_t i = 0; i < node.columns.size(); ++i) {
      if (const auto found = original->untraced.find(shared.sources[i]); found != original->untraced.end())
        timing.untraced[node.columns[i]] = found->second;
      if (!original->columns.contains(shared.sources[i])) continue;
      // Another reader's columns are not this one's twins.
      (timing.columns[node.columns[i]] = original->columns.at(shared.sources[i])).twin.reset();
    }
    return timing;
  }

  Result follow(Extend& extend, Node&, std::vector<Result>& inputs) {
    Timing timing = *inputs[0];
    for (std::size_t i = 0; i < extend.targets.size(); ++i) {
      const duckdb::Expression& value = *extend.variants[0][i];
      const bool same = std::ranges::all_of(extend.variants,
                                            [&](const auto& variant) { return variant[i]->Equals(value); });
      const auto reads_time = [&](ColumnId column) {
        return timing.columns.contains(column) || timing.untraced.contains(column);
      };
      if (auto trace = tracer_.trace(value, timing.columns); trace && same) {
        timing.columns[extend.targets[i]] = std::move(*trace);
      } else if (auto elements = tracer_.trace_elements(value, timing.columns); elements && same) {
        timing.lists[extend.targets[i]] = std::move(*elements);
      } else if (std::ranges::any_of(columns_in(value), reads_time)) {
        timing.untraced[extend.targets[i]] =
            same ? value.ToString() : "a grouping set without " + value.ToString();
      }
    }
    return timing;
  }

  static Result follow(Unnest& unnest, Node&, std::vector<Result>& inputs) {
    Timing timing = *inputs[0];
    if (unnest.lists.size() == (unnest.is_numbered ? 2 : 1) && timing.lists.contains(unnest.lists[0]))
      timing.columns[unnest.elements[0]] = timing.lists.at(unnest.lists[0]);
    return timing;
  }

  Result follow(Union& branches, Node& node, std::vector<Result>& inputs) {
    if (inputs.empty()) return std::nullopt;
    if (!std::ranges::all_of(inputs, &Result::has_value)) {
      throw NotContinuous(
          "a branch of a UNION, or the grand total of a grouping set, reads no stream and is never final; "
          "give each branch's table an event_time, and keep the time out of ROLLUP and CUBE");
    }
    Timing timing;
    std::optional<std::size_t> anchor;
    for (std::size_t i = 0; i < node.columns.size(); ++i) {
      const auto branch = [&](std::size_t b, std::size_t column) -> const Trace& {
        return inputs[b]->columns.at(branches.sources[b][column]);
      };
      bool traced = true;
      for (std::size_t b = 0; b < inputs.size(); ++b)
        traced &= inputs[b]->columns.contains(branches.sources[b][i]);
      if (!traced) continue;
      const bool first = !std::exchange(anchor, anchor.value_or(i));
      Trace& trace = timing.columns[node.columns[i]];
      for (std::size_t b = 0; b < inputs.size(); ++b) {
        const Span offset = difference(branch(b, i), branch(b, *anchor));
        const Span context = inputs[b]->context - branch(b, i).offset;
        trace.offset = b == 0 ? offset : trace.offset.covering(offset);
        if (first) timing.context = b == 0 ? context : timing.context.covering(context);
        trace.frontier.insert(trace.frontier.end(), branch(b, i).frontier.begin(),
                              branch(b, i).frontier.end());
      }
    }
    return timing;
  }

  /// Each row comes to depend on the rows whose `key` is within `reach` of its own. That is the new anchor.
  Timing around(const Timing& input, ColumnId key, Span reach, const Columns& keys) {
    result_.keeps_state = true;
    const Trace& anchor = input.columns.at(key);
    Timing timing{.context = input.context_of(key) + reach, .untraced = input.untraced};
    for (const auto& [column, old] : input.columns) {
      Trace& trace = timing.columns[column] = old;
      trace.offset = difference(old, anchor);
      if (!contains(keys, column))
        trace.frontier = tracer_.shifted(anchor.frontier, trace.offset.low - reach.high, plan_.type(column));
    }
    return timing;
  }

  static std::optional<ColumnId> finest_time(const Timing& input, const Columns& keys) {
    std::optional<ColumnId> finest;
    const auto width = [&](ColumnId column) {
      return input.columns.at(column).offset.high - input.columns.at(column).offset.low;
    };
    for (const ColumnId key : keys) {
      if (input.columns.contains(key) && (!finest || width(key) < width(*finest))) finest = key;
    }
    return finest;
  }

  Timing grouped(const Timing& input, const Columns& keys, const char* what, const char* rewrite) {
    const auto key = finest_time(input, keys);
    if (!key)
      refuse(what + std::string(" takes in rows of all times, so it is never final"), input, keys, rewrite);
    return around(input, *key, {}, keys);
  }

  Result follow(Aggregate& aggregate, Node&, std::vector<Result>& inputs) {
    return grouped(*inputs[0], aggregate.keys, "an aggregate",
                   result_.has_sessions ? "group by window_end too"
                                        : "group by time_bucket(...) of the time column too");
  }
  Result follow(Distinct& distinct, Node&, std::vector<Result>& inputs) {
    return grouped(*inputs[0], distinct.keys, "DISTINCT", "select the time or its time_bucket(...) too");
  }
  Result follow(TopN& top, Node&, std::vector<Result>& inputs) {
    return grouped(*inputs[0], top.partition, "a LIMIT or top-N",
                   "use QUALIFY row_number() OVER (PARTITION BY time_bucket(...) ...)");
  }
  /// A session comes whole when its end is final, and takes its state along. So to all else its rows are as
  /// if they had just come, with its end as their time.
  Result follow(Sessions& sessions, Node&, std::vector<Result>& inputs) {
    const Timing& input = *inputs[0];
    if (!input.columns.contains(sessions.time))
      refuse("a session does not go by event time, so it is never final", input, {sessions.time},
             "give session(...) the time column");
    Timing timing{.context = input.context_of(sessions.time) - Span{1, 1}, .untraced = input.untraced};
    for (const auto& [column, trace] : input.columns) timing.untraced[column] = "the time of a session's row";
    timing.untraced[sessions.start] = "window_start, which unlike window_end can be any time back,";
    const Frontier frontier =
        tracer_.shifted(input.columns.at(sessions.time).frontier, 1, plan_.type(sessions.end));
    sessions.frontier = timing.columns[sessions.end].frontier = result_.gates.emplace_back(frontier);
    sessions.lookback = -input.context_of(sessions.time).low;
    result_.sole_session_gap = result_.versioned_streams.empty() ? std::optional(sessions.gap) : std::nullopt;
    for (const FrontierPath& path : frontier) result_.versioned_streams.insert(path.input);
    result_.keeps_state = result_.has_sessions = true;
    return timing;
  }

  Result follow(RunningWindow& window, Node&, std::vector<Result>& inputs) {
    if (window.only_labels) {
      throw NotContinuous(
          "a subquery or LEFT JOIN that reads a list of the stream's rows keeps rows of all times; use a "
          "list "
          "function such as list_sum, or unnest the list in the SELECT list");
    }
    return grouped(*inputs[0], window.partition, "a running window", kWindowRewrite);
  }

  Result follow(FrameWindow& window, Node&, std::vector<Result>& inputs) {
    const Timing& input = *inputs[0];
    const auto bound = [&](const Reach& reach) -> std::optional<Span> {
      if (window.order.size() != 1 || window.order[0].descending ||
          !input.columns.contains(window.order[0].column))
        return std::nullopt;
      if (reach == Reach{Reach::Unit::kGroups}) return Span{};
      if (reach.unit != Reach::Unit::kRange || !input.columns.contains(reach.bound)) return std::nullopt;
      return difference(input.columns.at(reach.bound), input.columns.at(window.order[0].column));
    };
    const auto behind = bound(window.behind);
    const auto ahead = bound(window.ahead);
    if (behind && ahead) return around(input, window.order[0].column, {behind->low, ahead->high}, {});
    return grouped(input, window.partition, "a window that no RANGE of ascending time bounds",
                   kWindowRewrite);
  }

  /// Makes a join with an input that reads no stream a look-up.
  Result look_up(Node& node, std::vector<Result>& inputs, JoinKind kind,
                 std::optional<std::size_t>& look_up_side) {
    const std::size_t stream = inputs[0] ? 0 : 1;
    if (kind == JoinKind::kFull || (stream == 1 && kind != JoinKind::kInner)) {
      throw NotContinuous(
          "a join keeps the rows of a table without event time, which are never final; put the stream on the "
          "left of an inner or left join");
    }
    // A row meets the other input once, so it must not change afterwards.
    if (!is_append_only(*node.inputs[stream]) && !inputs[stream]->columns.empty()) {
      Traces& columns = inputs[stream]->columns;
      const ColumnId source = columns.begin()->second.source;
      const Trace& held = hold_until_final(node.inputs[stream], source);
      // The gate goes by one time, and the row's other times wait with it.
      for (auto& [column, trace] : columns) {
        if (trace.source != source) wait_for(held.frontier, held, column, trace);
      }
    }
    if (!is_append_only(*node.inputs[stream]))
      refuse("rows that can still change are joined to a look-up", *inputs[stream], {},
             "select their time too");
    look_up_side = 1 - stream;
    return std::move(inputs[stream]);
  }

  /// `left_ahead` bounds the right time from above, and `right_ahead` from below.
  Timing joined(const Timing& left, const Timing& right, const Link& left_ahead, const Link& right_ahead,
                bool gives_right) {
    result_.keeps_state = true;
    const Span gap{right_ahead.left.offset.low - right_ahead.right.offset.high,
                   left_ahead.left.offset.high - left_ahead.right.offset.low};
    Timing timing{.context = left.context.covering(right.context + gap), .untraced = left.untraced};
    timing.untraced.insert(right.untraced.begin(), right.untraced.end());
    const auto add = [&](const Timing& side, const Trace& own, const Trace& other, Span moved) {
      for (auto [column, trace] : side.columns) {
        wait_for(other.frontier, own, column, trace);
        trace.offset = trace.offset + moved;
        timing.columns[column] = std::move(trace);
      }
    };
    add(left, left_ahead.left, left_ahead.right, {});
    if (!gives_right) return timing;
    add(right, right_ahead.right, right_ahead.left, gap);
    for (const auto& [column, trace] : right.columns) {
      timing.known_contexts[column] = right.context_of(column).covering(left.context - gap - trace.offset);
    }
    return timing;
  }

  Result follow(Join& join, Node& node, std::vector<Result>& inputs) {
    if (!inputs[0] || !inputs[1]) return look_up(node, inputs, join.kind, join.look_up);
    std::optional<Link> left_ahead;
    std::optional<Link> right_ahead;
    const auto link = [&](const Comparison& test) {
      const auto left = tracer_.trace(*test.left, inputs[0]->columns);
      const auto right = tracer_.trace(*test.right, inputs[1]->columns);
      if (!left || !right) return;
      const Span room = left->offset - right->offset;
      const auto known = [](const Link& other) { return other.left.offset - other.right.offset; };
      if ((test.is_equality() || test.left_is_greater()) &&
          (!left_ahead || room.high < known(*left_ahead).high))
        left_ahead = Link{*left, *right};
      if ((test.is_equality() || test.flipped().left_is_greater()) &&
          (!right_ahead || room.low > known(*right_ahead).low))
        right_ahead = Link{*left, *right};
    };
    for (std::size_t i = 0; i < join.keys.left.size(); ++i) {
      link({duckdb::ExpressionType::COMPARE_EQUAL, build_.ref(join.keys.left[i]).get(),
            build_.ref(join.keys.right[i]).get()});
    }
    for (const Expr& condition : join.conditions) {
      if (const auto test =
              as_comparison_across(*condition, node.inputs[0]->columns, node.inputs[1]->columns))
        link(*test);
    }
    if (!left_ahead || !right_ahead) {
      refuse("a join of two streams does not bound one time by the other on both sides", *inputs[0],
             join.keys.left, "add b.time BETWEEN a.time AND a.time + INTERVAL ...");
    }
    if (join.kind == JoinKind::kFull) {
      throw NotContinuous(
          "either time of a FULL JOIN can be NULL; write a LEFT JOIN, UNION ALL an ANTI JOIN the other way");
    }
    return joined(*inputs[0], *inputs[1], *left_ahead, *right_ahead, join.kind == JoinKind::kInner);
  }

  static Result follow(DeltaJoin&, Node&, std::vector<Result>&) {
    fail_internally("a continuous table has a delta join");
  }

  Result follow(AsofJoin& join, Node& node, std::vector<Result>& inputs) {
    if (!inputs[0])
      throw NotContinuous(
          "the left rows of an ASOF join have no event time, so they are never final; put the stream on the "
          "left");
    if (!inputs[1]) return look_up(node, inputs, join.kind, join.look_up);
    const Inequality& test = join.inequality;
    if (test.descending || !inputs[0]->columns.contains(test.left) ||
        !inputs[1]->columns.contains(test.right)) {
      refuse("an ASOF join does not look back in event time, so a later row can always change it", *inputs[0],
             {test.left}, "write left.time >= right.time");
    }
    // The newest version is always kept, so no earlier context is needed.
    const Link link{inputs[0]->columns.at(test.left), inputs[1]->columns.at(test.right)};
    for (const FrontierPath& path : link.right.frontier) result_.versioned_streams.insert(path.input);
    result_.sole_session_gap.reset();
    return joined(*inputs[0], *inputs[1], link, link, false);
  }

  static constexpr const char* kWindowRewrite =
      "use ORDER BY time RANGE INTERVAL ... PRECEDING, or PARTITION BY time_bucket(...)";

  Builder& build_;
  Plan& plan_;
  const store::Transaction& transaction_;
  Tracer tracer_;
  std::map<const SharedPlan*, Result> shared_;
  std::map<const Node*, Traces> frontiers_;
  Continuity result_;
};

}  // namespace

void make_continuous(Builder& build, const store::Transaction& transaction) {
  Analysis(build, transaction).run();
}

}  // namespace deltaic::plan
