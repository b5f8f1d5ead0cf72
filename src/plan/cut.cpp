#include "plan/cut.hpp"

#include "plan/inner_joins.hpp"
#include "plan/placement.hpp"
#include "plan/stored_input.hpp"
#include "store/rows/shards.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::plan {
namespace {

class Cutter {
  using Site = Placement::Site;
  using Placements = std::vector<Placement>;

 public:
  Cutter(Builder& build, Guesses& guesses, const store::Member& member)
      : build_(build), guesses_(guesses), member_(member), joins_(build, guesses, member.shards) {
    std::as_const(build.plan()).for_each_node([&](const Node& node) {
      wants_sizes_ |= node.as<Join>() != nullptr || node.as<AsofJoin>() != nullptr;
    });
  }

  void visit(SharedPlan& shared) { shared_[&shared] = visit(shared.root); }

  Placement visit(NodePtr& node) {
    if (scan_under(*node) != nullptr) return stored_rows(node);
    if (is_among_inner_joins(*node)) return inner_joins(node);
    Placements inputs;
    for (NodePtr& input : node->inputs) inputs.push_back(visit(input));
    Placement result =
        std::visit([&](auto& operation) { return place(operation, *node, inputs); }, node->operation);
    result.keep_only(node->columns);
    result.rows = std::max(1.0, result.rows);
    return result;
  }

 private:
  Placement stored_rows(NodePtr& top) {
    std::vector<Node*> path{top.get()};
    while (!path.back()->inputs.empty()) path.push_back(path.back()->inputs[0].get());
    const Node& node = *path.back();
    const Scan& scan = *node.as<Scan>();
    const store::Object& table = *scan.table;
    Placement at;
    if (wants_sizes_)
      at.rows = std::max(1.0, guesses_.size_of(*top, rows_if_empty(table.definition->is_split ? 2 : 0)).rows);
    if (!table.definition->is_split) {
      // A copy has neither the ids nor the files of its original's rows.
      const bool is_alike =
          std::ranges::all_of(scan.sources, [](std::size_t source) { return source < store::kFileColumn; });
      at.site = store::is_copied(*table.definition) && is_alike ? Site::kAnywhere : Site::kHead;
      return at;
    }
    at.site = Site::kShards;
    for (const std::size_t source : store::shard_key_of(table)) {
      Columns& part = at.key.emplace_back();
      for (std::size_t i = 0; i < scan.sources.size(); ++i) {
        if (scan.sources[i] == source) part.push_back(node.columns[i]);
      }
    }
    for (auto above = path.rbegin(); above != path.rend(); ++above) {
      if (const auto* extend = (*above)->as<Extend>()) add_aliases(*extend, at);
    }
    for (std::size_t i = 0; i < scan.sources.size(); ++i) {
      if (scan.sources[i] == store::kRowIdColumn) tell_rows_apart(top, path, node.columns[i]);
    }
    at.keep_only(top->columns);
    return at;
  }

  /// Turns a shard's own ids into `store::ShardRowId`s. If it can, it does so above the filters, which a scan
  /// then still knows of.
  void tell_rows_apart(NodePtr& top, std::vector<Node*>& path, ColumnId id) {
    const auto reads_id = [&](const Node* node) {
      const auto* filter = node->as<Filter>();
      const auto* extend = node->as<Extend>();
      return contains(filter != nullptr   ? columns_in(filter->conditions)
                      : extend != nullptr ? columns_in(extend->variants[0])
                                          : Columns(),
                      id);
    };
    const auto reader = std::find_if(path.rbegin(), path.rend(), reads_id);
    const ColumnId own_id = build_.copy_column(id);
    std::for_each(path.rbegin(), reader,
                  [&](Node* below) { std::ranges::replace(below->columns, id, own_id); });
    const auto number = [](std::size_t value) {
      return constant(duckdb::Value::BIGINT(static_cast<std::int64_t>(value)));
    };
    Extend extend{{id}, std::vector<std::vector<Expr>>(1)};
    extend.variants[0].push_back(build_.call("+",
                                             build_.call("*", build_.ref(own_id), number(member_.shards)),
                                             number(member_.shard.value_or(member_.shards))));
    Builder::stack(reader == path.rend() ? top : (*reader)->inputs[0], std::move(extend), {id});
  }

  static void add_aliases(const Extend& extend, Placement& at) {
    for (std::size_t i = 0; extend.variants.size() == 1 && i < extend.targets.size(); ++i) {
      if (const auto column = as_widened_column(*extend.variants[0][i]))
        at.add_equal(*column, extend.targets[i]);
    }
  }

  Placement inner_joins(NodePtr& node) {
    Placements placements;
    JoinParts joins = take_apart(std::move(node), is_among_inner_joins,
                                 [&](NodePtr& part) { placements.push_back(visit(part)); });
    return joins_.place_all(std::move(joins.parts), std::move(placements), std::move(joins.conditions), node);
  }

  // Each of these moves the inputs of one kind of node as it needs them, and returns its own placement.

  /// What goes row by row stays where its input is.
  template <class Other>
  static Placement place(Other&, Node&, Placements& inputs) {
    return inputs.empty() ? Placement() : inputs[0];
  }

  static Placement place(Extend& extend, Node&, Placements& inputs) {
    add_aliases(extend, inputs[0]);
    inputs[0].rows *= static_cast<double>(extend.variants.size());
    return inputs[0];
  }

  Placement place(Shared& shared, Node& node, Placements&) const {
    Placement at = shared_.at(shared.plan.get());
    for (Columns& part : at.key) {
      Columns own;
      for (std::size_t i = 0; i < shared.sources.size(); ++i) {
        if (contains(part, shared.sources[i])) own.push_back(node.columns[i]);
      }
      part = own;
    }
    return at;
  }

  static Placement place(Union& branches, Node& node, Placements& inputs) {
    Placement all{.rows = 0};
    for (const Placement& input : inputs) all = {std::max(all.site, input.site), {}, all.rows + input.rows};
    if (std::ranges::count(inputs, Site::kRecursion, &Placement::site) > 0)
      return {at_head(node, inputs, "a recursion runs there").site, {}, all.rows};
    if (!all.is_split()) return all;

    // Each key, by the columns of the union.
    const auto key_of = [&](std::size_t input) {
      std::vector<Columns> key;
      for (const Columns& part : inputs[input].key) {
        Columns& own = key.emplace_back();
        for (std::size_t i = 0; i < node.columns.size(); ++i) {
          if (contains(part, branches.sources[input][i])) own.push_back(node.columns[i]);
        }
      }
      return key;
    };
    all.key = key_of(std::ranges::find_if(inputs, &Placement::is_split) - inputs.begin());
    all.keep_only(node.columns);
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!inputs[input].is_split()) {
        Columns key;
        for (const Columns& part : all.key)
          key.push_back(branches.sources[input][position_of(node.columns, part[0])]);
        if (key.empty()) key = {branches.sources[input].at(0)};
        Placed{node.inputs[input], inputs[input]}.move_by(key, "another branch of the union is split");
      }
      const std::vector<Columns> own = key_of(input);
      if (own.size() != all.key.size()) all.key.clear();
      for (std::size_t part = 0; part < all.key.size(); ++part)
        all.key[part] = only(all.key[part], own[part]);
      all.keep_only(node.columns);
    }
    return all;
  }

  Placement place(Join& join, Node& node, Placements& inputs) {
    return joins_.place(join.kind, {node.inputs[0], inputs[0]}, {node.inputs[1], inputs[1]},
                        JoinPlacer::links_of(join.conditions, *node.inputs[0], *node.inputs[1]));
  }

  Placement place(AsofJoin& join, Node& node, Placements& inputs) {
    JoinPlacer::Links links;
    for (std::size_t i = 0; i < join.keys.left.size(); ++i)
      links.push_back({build_.ref(join.keys.left[i]), build_.ref(join.keys.right[i])});
    // Even an inner one asks which right rows there are not.
    return joins_.place(JoinKind::kSingle, {node.inputs[0], inputs[0]}, {node.inputs[1], inputs[1]}, links);
  }

  Placement place(Nearest&, Node& node, Placements& inputs) {
    return joins_.place(JoinKind::kSingle, {node.inputs[0], inputs[0]}, {node.inputs[1], inputs[1]}, {});
  }

  /// `what` names the node, with its article.
  static Placement grouped(Node& node, Placement at, const Columns& key, const std::string& what) {
    if (at.keeps_together(key)) return at;
    const Placed input{node.inputs[0], at};
    key.empty() ? input.move_to_head(what + " needs all rows")
                : input.move_by(key, what + " needs the rows of a key together");
    return at;
  }

  double count_groups(const Columns& key, double rows) {
    return wants_sizes_ ? joins_.count_groups(key, rows) : 1;
  }

  Placement place(Distinct& distinct, Node& node, Placements& inputs) {
    Placement at = grouped(node, inputs[0], distinct.keys, "DISTINCT");
    at.rows = count_groups(distinct.keys, at.rows);
    return at;
  }

  Placement place(Aggregate& aggregate, Node& node, Placements& inputs) {
    Placement at = grouped(node, inputs[0], aggregate.keys, "the aggregate");
    at.rows = count_groups(aggregate.keys, at.rows);
    return at;
  }

  Placement place(TopN& top, Node& node, Placements& inputs) {
    Placement at = grouped(node, inputs[0], top.partition, "the top-N");
    at.rows = std::min(at.rows, count_groups(top.partition, at.rows) * static_cast<double>(top.limit));
    return at;
  }

  static Placement place(RunningWindow& window, Node& node, Placements& inputs) {
    if (std::ranges::any_of(window.calls, [](const Call& call) { return call.callback.has_value(); }))
      return at_head(node, inputs, "only it has your function");
    return grouped(node, inputs[0], window.partition, "the window");
  }
  static Placement place(FrameWindow& window, Node& node, Placements& inputs) {
    return grouped(node, inputs[0], window.partition, "the window");
  }
  static Placement place(Sessions& sessions, Node& node, Placements& inputs) {
    return grouped(node, inputs[0], sessions.partition, "a session");
  }

  static Placement at_head(Node& node, Placements& inputs, const std::string& reason) {
    Placement at{Site::kHead};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Placed{node.inputs[i], inputs[i]}.move_to_head(reason);
      at = {std::max(at.site, inputs[i].site), {}, std::max(at.rows, inputs[i].rows)};
    }
    return at;
  }

  static Placement place(UserCall& call, Node& node, Placements& inputs) {
    return at_head(node, inputs, "only it has your function " + call.function->name);
  }
  Placement place(Recompute& part, Node& node, Placements& inputs) const {
    Placement at = at_head(node, inputs, "DuckDB computes the part above from whole inputs");
    if (part.part && part.tables.empty() && inputs.empty())
      at.rows = static_cast<double>(part.part->EstimateCardinality(build_.context()));
    at.rows = std::max(at.rows, rows_if_empty(0));
    return at;
  }
  static Placement place(Level&, Node&, Placements&) { return {Site::kRecursion}; }
  static Placement place(Recursion&, Node& node, Placements& inputs) {
    Placement at = at_head(node, inputs, "a recursion runs there");
    at.site = Site::kHead;
    return at;
  }

  Builder& build_;
  Guesses& guesses_;
  store::Member member_;
  JoinPlacer joins_;
  /// Only joins do, and a guess costs a call to a shard.
  bool wants_sizes_ = false;
  std::map<const SharedPlan*, Placement> shared_;
};

}  // namespace

bool scans_split_object(const Plan& plan) {
  bool found = false;
  plan.for_each_node([&](const Node& node) {
    found |= node.as<Scan>() != nullptr && node.as<Scan>()->table->definition->is_split;
  });
  return found;
}

std::string why_not_cut(const Plan& plan, const store::Kind& kind) {
  if (kind.is_append_only()) return "each of its rows is written once, from the inputs of its time";
  if (!kind.refreshing().ivm) return "it has ivm = false";
  std::string reason = plan.can_read_again ? "" : "it reads a source that does not keep its rows";
  plan.for_each_node([&](const Node& node) {
    if (const auto* part = node.as<Recompute>(); part != nullptr && part->is_volatile) reason = part->reason;
  });
  return reason;
}

void cut_plan(Builder& build, Guesses& guesses, const store::Member& member, const Choices& choices) {
  Plan& plan = build.plan();
  Cutter cutter(build, guesses, member);
  for (const auto& shared : plan.shared) cutter.visit(*shared);
  Placement at = cutter.visit(plan.root);
  if (choices.ends_at_head) {
    Placed{plan.root, at}.move_to_head("the result is wanted there");
  } else if (choices.ends_by_key) {
    Columns key;
    for (const std::size_t place : *choices.ends_by_key) {
      if (place < plan.outputs.size()) key.push_back(plan.outputs[place]);
    }
    // An input may have lost columns, and the view is about to be planned again.
    if (key.size() < choices.ends_by_key->size()) key.clear();
    if (!at.is_split() || (!key.empty() && !std::ranges::equal(at.key, key, contains)))
      Placed{plan.root, at}.move_by(key.empty() ? plan.outputs : key, "the view's rows stay where they are");
    if (!key.empty()) {
      plan.cut = {.ends_on_shards = true, .key = *choices.ends_by_key};
      return;
    }
  }
  at.keep_only(plan.outputs);
  plan.cut = {.ends_on_shards = at.is_split()};
  for (const Columns& part : at.key) plan.cut->key.push_back(position_of(plan.outputs, part[0]));
}

}  // namespace deltaic::plan
