#include "plan/join_chains.hpp"

#include "base/check.hpp"
#include "plan/join_sizes.hpp"
#include "plan/properties.hpp"
#include "plan/stored_input.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::plan {
namespace {

using duckdb::ExpressionType;
using Access = DeltaJoin::Access;
using Probe = DeltaJoin::Probe;

/// Up to this many rows for a key, one column of it makes an index, which more views can share.
constexpr double kFewRows = 32;
/// A view keeps an input for itself if a probe of the shared index would read this many rows for each match.
constexpr double kWastedReads = 64;
/// What reading a row costs, beside taking it through the rest of a chain.
constexpr double kCostOfRead = 1.0 / 16;
/// How many probes ahead the choice of the next one looks.
constexpr int kLookahead = 2;

/// Chooses the index of a stored input for a key. It has no columns if none of the key's is stored.
void choose_index(const Node& input, const JoinSizes& sizes, const Columns& may_be_null, Access& access) {
  const store::Object& table = *scan_under(input)->as<Scan>()->table;
  const store::Definition& definition = *table.definition;
  std::map<std::size_t, std::size_t> parts;
  for (std::size_t part = 0; part < access.key.size(); ++part) {
    if (const auto column = stored_column(input, access.key[part])) parts.emplace(*column, part);
  }
  if (parts.empty()) return;

  std::vector<std::size_t> columns =
      definition.has_reliable_key() ? definition.primary_key : definition.implied_key;
  if (!columns.empty() &&
      std::ranges::all_of(columns, [&](std::size_t column) { return parts.contains(column); })) {
    access.index = store::row_key(table);
  } else {
    columns.clear();
    for (const auto& [column, part] : parts) columns.push_back(column);
    const auto rows_for = [&](std::size_t column) {
      return sizes.rows_indexed(access.input, {access.key[parts[column]]});
    };
    if (const std::size_t best = std::ranges::min(columns, {}, rows_for);
        rows_for(best) > 0 && rows_for(best) <= kFewRows)
      columns = {best};
    access.index.column_ids = table.column_ids(columns);
    access.index.has_nulls = std::ranges::any_of(columns, [&](std::size_t column) {
      return !definition.columns[column].not_null && contains(may_be_null, access.key[parts[column]]);
    });
  }
  for (const std::size_t column : columns) access.indexed.push_back(parts[column]);
}

/// Plans the chain of one input. It greedily takes the probe that leaves the fewest rows.
class ChainPlanner {
 public:
  ChainPlanner(Builder& build, Node& node, const JoinSizes& sizes, std::size_t origin)
      : build_(build), node_(node), join_(*node.as<DeltaJoin>()), sizes_(sizes), origin_(origin) {
    std::vector<Equality> equalities = join_.equalities;
    DeltaJoin::Input& input = join_.inputs[origin];
    if (input.kind == JoinKind::kInner) {
      reach(reached_, origin);
    } else {
      for (const Equality& key : input.keys) {
        reached_.columns.push_back(build.copy_column(key.right));
        equalities.push_back({key.left, reached_.columns.back(), key.matches_null});
      }
    }
    chain_.start = reached_.columns;
    sets_ = equal_sets(equalities);
    for (const Expr& condition : join_.conditions) pending_.push_back(condition->Copy());
    for (const EqualSet& equal : sets_) {
      if (input.kind != JoinKind::kInner) add_conditions(equal, chain_.start);
      for (const NodePtr& each : node.inputs) add_conditions(equal, each->columns);
    }
  }

  DeltaJoin::Chain plan() {
    DeltaJoin::Input& origin = join_.inputs[origin_];
    double rows = sizes_.rows(origin_) / sizes_.table_rows(origin_);
    while (reached_.inputs.size() < join_.inputs.size()) {
      const Step step = next_step();
      chain_.probes.push_back(probe_for(step, rows));
      rows *= growth(step);
      const JoinKind kind = join_.inputs[step.input].kind;
      origin.fans_out |= (kind == JoinKind::kInner || kind == JoinKind::kLeft) &&
                         !is_unique_on(*node_.inputs[step.input], step.key);
    }
    if (origin_ == 0) join_.rows = std::max(1.0, rows * sizes_.table_rows(0));
    drop_unread_columns();
    return std::move(chain_);
  }

 private:
  struct Reached {
    std::set<std::size_t> inputs;
    Columns columns;
  };

  struct Step {
    std::size_t input = 0;
    Columns key;
    Columns from;
    /// Of `key`.
    Columns may_be_null;
  };

  /// A key takes one column of a set. Any others that come along with it are tested against that.
  void add_conditions(const EqualSet& equal, const Columns& together) {
    const Columns own = only(equal.columns, together);
    for (std::size_t i = 1; i < own.size(); ++i)
      pending_.push_back(
          compare(ExpressionType::COMPARE_NOT_DISTINCT_FROM, build_.ref(own[0]), build_.ref(own[i])));
  }

  void reach(Reached& reached, std::size_t number) const {
    const DeltaJoin::Input& input = join_.inputs[number];
    reached.inputs.insert(number);
    if (input.kind == JoinKind::kMark) reached.columns.push_back(input.mark);
    if (input.kind == JoinKind::kInner || input.kind == JoinKind::kLeft)
      reached.columns = united(reached.columns, node_.inputs[number]->columns);
  }

  /// Nothing if the input cannot be probed yet.
  std::optional<Step> step_to(std::size_t number, const Reached& reached) const {
    if (reached.inputs.contains(number)) return std::nullopt;
    const DeltaJoin::Input& input = join_.inputs[number];
    const Columns& own = node_.inputs[number]->columns;
    Step step{number};
    const auto add_part = [&](ColumnId key, const Columns& equal, bool matches_null) {
      const Columns known = only(reached.columns, equal);
      if (known.empty()) return;
      step.key.push_back(key);
      step.from.push_back(known[0]);
      if (matches_null) step.may_be_null.push_back(key);
    };
    if (input.kind == JoinKind::kInner) {
      for (const EqualSet& equal : sets_) {
        if (const Columns key = only(equal.columns, own); !key.empty())
          add_part(key[0], equal.columns, equal.matches_null);
      }
      return step.key.empty() ? std::nullopt : std::optional(step);
    }
    // A later input is read as of the sign of the change, which such an origin only gives when it is probed.
    if (number > origin_ && !reached.inputs.contains(origin_)) return std::nullopt;
    for (const Equality& key : input.keys) {
      const auto equal =
          std::ranges::find_if(sets_, [&](const EqualSet& set) { return contains(set.columns, key.left); });
      add_part(key.right, equal != sets_.end() ? equal->columns : Columns{key.left}, key.matches_null);
    }
    const bool is_ready = step.key.size() == input.keys.size() &&
                          contains_all(united(reached.columns, own), columns_in(input.conditions));
    return is_ready ? std::optional(step) : std::nullopt;
  }

  /// How many rows it gives for each that it gets.
  double growth(const Step& step) const {
    const double matches = sizes_.matches(step.input, step.key);
    switch (join_.inputs[step.input].kind) {
      case JoinKind::kInner:
        return matches;
      case JoinKind::kLeft:
        return std::max(matches, 1.0);
      case JoinKind::kSemi:
        return std::min(matches, 1.0);
      default:
        return 1;
    }
  }

  /// The same, with the probes that it opens the way to and that leave fewer rows.
  double growth_ahead(const Step& step, const Reached& reached, int depth) const {
    double all = growth(step);
    if (depth == 0) return all;
    Reached then = reached;
    reach(then, step.input);
    for (std::size_t other = 0; other < join_.inputs.size(); ++other) {
      if (const auto next = step_to(other, then); next && !step_to(other, reached))
        all *= std::min(1.0, growth_ahead(*next, then, depth - 1));
    }
    return all;
  }

  double reads(const Step& step) const {
    return sizes_.matches(step.input, step.key) * sizes_.table_rows(step.input) / sizes_.rows(step.input);
  }

  Step next_step() const {
    // Most keys that change keep or lack their match as before, and end here.
    if (const auto own = step_to(origin_, reached_)) return *own;
    std::optional<Step> best;
    double least = 0;
    for (std::size_t number = 0; number < join_.inputs.size(); ++number) {
      const auto step = step_to(number, reached_);
      if (!step) continue;
      // A probe that multiplies rows costs as much, however few of them later ones keep.
      const double cost =
          growth_ahead(*step, reached_, kLookahead) + kCostOfRead * std::max(1.0, reads(*step));
      if (!best || cost < least) std::tie(best, least) = std::tie(step, cost);
    }
    check(best.has_value(), "the inputs of a join are not connected");
    return best.value();
  }

  Probe probe_for(const Step& step, double rows) {
    const Node& input = *node_.inputs[step.input];
    Access access{step.input, step.key};
    if (scan_under(input) != nullptr) choose_index(input, sizes_, step.may_be_null, access);
    Columns indexed;
    for (const std::size_t part : access.indexed) indexed.push_back(access.key[part]);
    const double read = indexed.empty() ? 0 : sizes_.rows_indexed(step.input, indexed);
    const double kept = sizes_.rows(step.input) / sizes_.table_rows(step.input);
    if (indexed.empty() || (read > kWastedReads && kept * kWastedReads < 1) ||
        (indexed.size() < step.key.size() && read > kWastedReads))
      join_.inputs[step.input].is_stored = false;

    auto& accesses = join_.accesses;
    Probe probe{static_cast<std::size_t>(std::ranges::find(accesses, access) - accesses.begin()), step.from};
    if (probe.access == accesses.size()) accesses.push_back(std::move(access));
    for (std::size_t part = 0; part < step.key.size(); ++part) {
      if (!contains(step.may_be_null, step.key[part])) probe.never_null.push_back(step.from[part]);
    }
    probe.reads = rows * std::max(1.0, reads(step));

    reach(reached_, step.input);
    probe.columns = reached_.columns;
    for (Expr& condition : pending_) {
      if (contains_all(probe.columns, columns_in(*condition)))
        probe.conditions.push_back(std::move(condition));
    }
    std::erase(pending_, nullptr);
    return probe;
  }

  void drop_unread_columns() {
    Columns needed = node_.columns;
    for (auto probe = chain_.probes.rbegin(); probe != chain_.probes.rend(); ++probe) {
      probe->columns = only(needed, probe->columns);
      const DeltaJoin::Input& input = join_.inputs[join_.accesses[probe->access].input];
      needed = united(united(needed, probe->from),
                      united(columns_in(input.conditions), columns_in(probe->conditions)));
    }
  }

  Builder& build_;
  const Node& node_;
  DeltaJoin& join_;
  const JoinSizes& sizes_;
  std::size_t origin_;
  std::vector<EqualSet> sets_;
  std::vector<Expr> pending_;
  Reached reached_;
  DeltaJoin::Chain chain_;
};

}  // namespace

void plan_chains(Builder& build, Guesses& guesses) {
  build.plan().for_each_node([&](NodePtr& node) {
    auto* join = node->as<DeltaJoin>();
    if (join == nullptr) return;
    const JoinSizes sizes(build.plan(), *node, guesses);
    for (DeltaJoin::Input& input : join->inputs) input.is_stored = true;
    for (std::size_t i = 0; i < join->inputs.size(); ++i)
      join->chains.push_back(ChainPlanner(build, *node, sizes, i).plan());
  });
}

std::vector<store::SharedIndex> indexes_probed(const Plan& plan) {
  std::set<store::SharedIndex> indexes;
  plan.for_each_node([&](const Node& node) {
    const auto* join = node.as<DeltaJoin>();
    if (join == nullptr) return;
    for (const Access& access : join->accesses) {
      if (join->inputs[access.input].is_stored)
        indexes.insert({scan_under(*node.inputs[access.input])->as<Scan>()->table->id, access.index});
    }
  });
  return {indexes.begin(), indexes.end()};
}

}  // namespace deltaic::plan
