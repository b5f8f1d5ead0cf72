#include "plan/join_groups.hpp"

#include <numeric>
#include "plan/equal_columns.hpp"
#include "plan/inner_joins.hpp"
#include "plan/properties.hpp"
#include "plan/stored_input.hpp"
#include "plan/union_joins.hpp"

namespace deltaic::plan {
namespace {

using duckdb::ExpressionType;

/// A join has a probe for each pair of its inputs.
constexpr std::size_t kMostInputs = 32;

bool leads_to_join(const Node& node) {
  return node.as<Join>() != nullptr || (node.as<Filter>() != nullptr && leads_to_join(*node.inputs[0]));
}

bool has_stored_rows(const Node& node) {
  return node.as<DeltaJoin>() != nullptr || scan_under(node) != nullptr;
}

std::size_t count_inputs(const Node& node) {
  return node.as<DeltaJoin>() != nullptr ? node.inputs.size() : 1;
}

bool can_be_key(const Comparison& comparison) {
  return comparison.is_equality() && !comparison.left->GetReturnType().IsNested();
}

/// What has all of these columns: the part itself, or an inner input if it is a `DeltaJoin`. Null for none.
NodePtr* owner_of(NodePtr& part, const Columns& columns) {
  const auto* join = part->as<DeltaJoin>();
  if (join == nullptr) return contains_all(part->columns, columns) ? &part : nullptr;
  for (std::size_t i = 0; i < part->inputs.size(); ++i) {
    if (join->inputs[i].kind == JoinKind::kInner && contains_all(part->inputs[i]->columns, columns))
      return &part->inputs[i];
  }
  return nullptr;
}

void wrap(NodePtr& node) {
  DeltaJoin join;
  join.inputs.emplace_back();
  Builder::stack(node, std::move(join));
}

void absorb(Node& into, NodePtr other) {
  if (other->as<DeltaJoin>() == nullptr) wrap(other);
  DeltaJoin& own = *into.as<DeltaJoin>();
  DeltaJoin& added = *other->as<DeltaJoin>();
  std::ranges::move(other->inputs, std::back_inserter(into.inputs));
  std::ranges::move(added.inputs, std::back_inserter(own.inputs));
  std::ranges::move(added.equalities, std::back_inserter(own.equalities));
  std::ranges::move(added.conditions, std::back_inserter(own.conditions));
  into.columns = united(into.columns, other->columns);
}

/// An inequality needs its rows in order, which a shared index does not give. With one stored row for each
/// key there is nothing to order.
bool needs_no_order(const Node& input, const Columns& key) {
  return scan_under(input) != nullptr && is_unique_on(input, key);
}

/// Puts adjacent inner joins together again.
class InnerJoins : private JoinParts {
 public:
  InnerJoins(Builder& build, JoinParts joins) : JoinParts(std::move(joins)), build_(build) {}

  /// Makes one join of each set of parts that equalities connect, and crosses those.
  NodePtr assemble() {
    std::erase_if(conditions, [&](Expr& condition) { return filters_part(condition); });
    std::erase_if(conditions, [&](const Expr& condition) { return becomes_equality(*condition); });
    for (const Expr& condition : conditions) keep_band_apart(*condition);

    const std::vector<std::size_t> labels = connect(apart_);
    for (std::size_t label = 0; label < parts.size(); ++label) merge(labels, label);
    std::erase(parts, nullptr);
    for (const Equality& equality : equalities_) {
      Node& part = *parts[part_with({equality.left}).value()];
      if (part.as<DeltaJoin>() != nullptr && contains(part.columns, equality.right)) {
        part.as<DeltaJoin>()->equalities.push_back(equality);
      } else {
        conditions.push_back(compare(
            equality.matches_null ? ExpressionType::COMPARE_NOT_DISTINCT_FROM : ExpressionType::COMPARE_EQUAL,
            build_.ref(equality.left), build_.ref(equality.right)));
      }
    }
    std::erase_if(conditions, [&](Expr& condition) { return filters_part(condition); });

    NodePtr all = std::move(parts[0]);
    for (std::size_t i = 1; i < parts.size(); ++i)
      all = Builder::join(JoinKind::kInner, std::move(all), std::move(parts[i]), {});
    for (Expr& condition : conditions) Builder::filter(all, std::move(condition));
    return all;
  }

 private:
  std::optional<std::size_t> part_with(const Columns& columns) const {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (contains_all(parts[i]->columns, columns)) return i;
    }
    return std::nullopt;
  }

  bool filters_part(Expr& condition) {
    const Columns read = columns_in(*condition);
    const auto part = part_with(read);
    if (!part) return false;
    if (NodePtr* owner = owner_of(parts[*part], read)) {
      Builder::filter(*owner, std::move(condition));
    } else {
      parts[*part]->as<DeltaJoin>()->conditions.push_back(std::move(condition));
    }
    return true;
  }

  bool becomes_equality(const duckdb::Expression& condition) {
    const auto comparison = as_comparison(condition);
    if (!comparison || !can_be_key(*comparison)) return false;
    const auto has_owner = [&](const duckdb::Expression& side) {
      const auto part = part_with(columns_in(side));
      return part && owner_of(parts[*part], columns_in(side)) != nullptr;
    };
    if (!has_owner(*comparison->left) || !has_owner(*comparison->right)) return false;
    const auto compute = [&](const duckdb::Expression& side) {
      NodePtr& part = parts[part_with(columns_in(side)).value()];
      const ColumnId column = build_.compute(*owner_of(part, columns_in(side)), side.Copy());
      part->columns = united(part->columns, {column});
      return column;
    };
    equalities_.push_back({compute(*comparison->left), compute(*comparison->right),
                           comparison->type != ExpressionType::COMPARE_EQUAL});
    return true;
  }

  /// Two parts with a key and an inequality between them are left to a `Join`, unless others connect them.
  void keep_band_apart(const duckdb::Expression& condition) {
    const auto comparison = as_comparison(condition);
    if (!comparison || !comparison->is_inequality()) return;
    const auto left = part_with(columns_in(*comparison->left));
    const auto right = part_with(columns_in(*comparison->right));
    if (!left || !right) return;
    Columns key;
    for (const EqualSet& equal : equal_sets(equalities_)) {
      if (!only(equal.columns, parts[*left]->columns).empty() &&
          !only(equal.columns, parts[*right]->columns).empty())
        key = united(key, equal.columns);
    }
    if (needs_no_order(*parts[*left], key) || needs_no_order(*parts[*right], key)) return;
    key = united(key, apart_);
    if (const auto labels = connect(key); labels[*left] != labels[*right]) apart_ = key;
  }

  /// Labels each part with the first that it is connected to, by other columns than these.
  std::vector<std::size_t> connect(const Columns& ignored) const {
    std::vector<std::size_t> labels(parts.size());
    std::iota(labels.begin(), labels.end(), 0);
    for (const Equality& equality : equalities_) {
      if (contains(ignored, equality.left)) continue;
      const std::size_t left = labels[part_with({equality.left}).value()];
      const std::size_t right = labels[part_with({equality.right}).value()];
      std::ranges::replace(labels, std::max(left, right), std::min(left, right));
    }
    return labels;
  }

  void merge(const std::vector<std::size_t>& labels, std::size_t label) {
    std::vector<std::size_t> members;
    std::size_t inputs = 0;
    bool gains = false;
    for (std::size_t i = label; i < parts.size(); ++i) {
      if (labels[i] != label) continue;
      members.push_back(i);
      inputs += count_inputs(*parts[i]);
      gains |= has_stored_rows(*parts[i]);
    }
    if (members.size() < 2 || !gains || inputs > kMostInputs) return;
    auto merged = std::make_unique<Node>(Node{DeltaJoin{}});
    for (const std::size_t member : members) absorb(*merged, std::move(parts[member]));
    parts[label] = std::move(merged);
  }

  Builder& build_;
  std::vector<Equality> equalities_;
  /// The columns whose equalities connect nothing.
  Columns apart_;
};

class Grouper {
 public:
  explicit Grouper(Builder& build) : build_(build) {}

  void visit(NodePtr& node) {
    if (!leads_to_join(*node)) {
      for (NodePtr& input : node->inputs) visit(input);
      return;
    }
    const auto opens = [](const Node& at) {
      return is_inner_join(at) || (at.as<Filter>() != nullptr && leads_to_join(at));
    };
    JoinParts joins = take_apart(std::move(node), opens, [&](NodePtr& part) {
      for (NodePtr& input : part->inputs) visit(input);
      if (part->as<Join>() != nullptr && can_attach(*part)) attach(part);
    });
    const auto assemble = [&](JoinParts own) { return InnerJoins(build_, std::move(own)).assemble(); };
    node = join_each_branch(build_, joins, assemble);
    if (!node) node = assemble(std::move(joins));
  }

 private:
  static std::optional<Comparison> across(const Node& join, const Expr& condition) {
    return as_comparison_across(*condition, join.inputs[0]->columns, join.inputs[1]->columns);
  }

  static bool can_attach(const Node& node) {
    const Join& join = *node.as<Join>();
    const Node& right = *node.inputs[1];
    bool has_key = false;
    bool has_band = false;
    Columns plain_key;
    for (const Expr& condition : join.conditions) {
      const auto comparison = across(node, condition);
      has_band |= comparison && comparison->is_inequality();
      if (!comparison || !can_be_key(*comparison)) continue;
      has_key = true;
      if (const auto column = as_column(*comparison->right)) plain_key.push_back(*column);
    }
    return has_key && join.kind != JoinKind::kFull &&
           (join.kind != JoinKind::kSingle || is_unique_on(right, plain_key)) &&
           (!has_band || needs_no_order(right, plain_key)) &&
           (has_stored_rows(*node.inputs[0]) || scan_under(right) != nullptr);
  }

  /// Makes the right side of a join that is not inner an input of the `DeltaJoin` on its left.
  void attach(NodePtr& node) {
    Join& join = *node->as<Join>();
    DeltaJoin::Input input{.kind = join.kind == JoinKind::kSingle ? JoinKind::kLeft : join.kind,
                           .mark = join.mark};
    std::vector<Comparison> keys;
    for (Expr& condition : join.conditions) {
      const auto comparison = across(*node, condition);
      const auto repeats = [&](const Comparison& key) { return key.right->Equals(*comparison->right); };
      if (comparison && can_be_key(*comparison) && std::ranges::none_of(keys, repeats)) {
        keys.push_back(*comparison);
      } else {
        input.conditions.push_back(std::move(condition));
      }
    }
    NodePtr left = std::move(node->inputs[0]);
    // Anything more could fail on a row that the joins below would have left out.
    const auto is_plain = [&](const Comparison& key) {
      return as_widened_column(*key.left) && owner_of(left, columns_in(*key.left)) != nullptr;
    };
    if (left->as<DeltaJoin>() == nullptr || left->inputs.size() == kMostInputs ||
        !std::ranges::all_of(keys, is_plain))
      wrap(left);
    left->columns = united(left->columns, node->columns);
    for (const Comparison& key : keys) {
      input.keys.push_back({build_.compute(*owner_of(left, columns_in(*key.left)), key.left->Copy()),
                            build_.compute(node->inputs[1], key.right->Copy()),
                            key.type != ExpressionType::COMPARE_EQUAL});
    }
    left->inputs.push_back(std::move(node->inputs[1]));
    left->as<DeltaJoin>()->inputs.push_back(std::move(input));
    node = std::move(left);
  }

  Builder& build_;
};

}  // namespace

void group_joins(Builder& build) {
  bool has_join = false;
  std::as_const(build.plan()).for_each_node([&](const Node& node) {
    has_join |= node.as<Join>() != nullptr;
  });
  if (!has_join) return;
  copy_shared_scans(build);
  Grouper grouper(build);
  for (const auto& shared : build.plan().shared) grouper.visit(shared->root);
  grouper.visit(build.plan().root);
}

}  // namespace deltaic::plan
