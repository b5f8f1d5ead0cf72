#include "plan/join_order.hpp"

#include <cmath>

#include "plan/equal_columns.hpp"
#include "plan/inner_joins.hpp"
#include "plan/lower_join.hpp"
#include "plan/properties.hpp"

namespace deltaic::plan {
namespace {

bool is_filled_key(const ColumnInfo* column) {
  return column->table->definition->primary_key == std::vector{column->table_column} &&
         column->table->contents.rows > 0;
}

/// Columns that the conditions make equal.
struct EqualColumns {
  Columns columns;
  /// Zero until it is needed.
  double distinct_values = 0;
};

/// One input of the group, or the join of several.
struct Part {
  NodePtr node;
  Estimate size;
};

/// How good it would be to join two parts next; less is better.
struct Merit {
  enum class Link : std::uint8_t { kEquality, kCondition, kNone };
  Link link = Link::kNone;
  double rows = 0;

  auto operator<=>(const Merit&) const = default;
};

class Orderer {
 public:
  Orderer(Builder& build, JoinOrder& order, const std::function<double(const ColumnInfo&)>& distinct_values)
      : build_(build), order_(order), distinct_values_(distinct_values) {}

  void visit(NodePtr& node) {
    if (is_among_inner_joins(*node)) {
      JoinParts joins =
          take_apart(std::move(node), is_among_inner_joins, [&](NodePtr& part) { visit(part); });
      Group group{.conditions = std::move(joins.conditions)};
      for (NodePtr& part : joins.parts) group.parts.push_back({std::move(part)});
      node = join_all(group);
      return;
    }
    for (NodePtr& input : node->inputs) visit(input);
    if (node->as<Join>() != nullptr) lower_join(build_, *node);
  }

 private:
  struct Group {
    std::vector<Part> parts;
    std::vector<Expr> conditions;
    std::vector<EqualColumns> classes;
  };

  /// Moves the equalities between plain columns to classes, from which any two members can be joined.
  static void gather_classes(Group& group) {
    std::vector<Equality> equalities;
    std::erase_if(group.conditions, [&](const Expr& condition) {
      const auto comparison = as_comparison(*condition);
      if (!comparison || comparison->type != duckdb::ExpressionType::COMPARE_EQUAL) return false;
      const auto left = as_column(*comparison->left);
      const auto right = as_column(*comparison->right);
      if (!left || !right || left == right) return false;
      equalities.push_back({*left, *right});
      return true;
    });
    for (EqualSet& equal : equal_sets(equalities)) group.classes.push_back({std::move(equal.columns)});
  }

  static void guess_sizes(Group& group) {
    for (Part& part : group.parts) {
      const auto references = std::ranges::count_if(group.classes, [&](const EqualColumns& equal) {
        const Columns own = only(equal.columns, part.node->columns);
        return !own.empty() && !is_unique_on(*part.node, own);
      });
      part.size = estimate(*part.node, rows_if_empty(references));
    }
  }

  /// The rows of a table whose key is a member, which the others are taken to refer to; or else the most that
  /// any member has. With nothing to count, the smallest table is taken to hold each value once.
  void count_distinct_values(Group& group) const {
    for (EqualColumns& equal : group.classes) {
      double smallest = HUGE_VAL;
      std::vector<const ColumnInfo*> counted;
      for (const Part& part : group.parts) {
        for (const ColumnId column : only(equal.columns, part.node->columns)) {
          smallest = std::min(smallest, part.size.table_rows);
          if (const ColumnInfo& info = build_.plan().columns[column]; info.table) counted.push_back(&info);
        }
      }
      if (std::ranges::any_of(counted, is_filled_key)) std::erase_if(counted, std::not_fn(is_filled_key));
      for (const ColumnInfo* info : counted)
        equal.distinct_values = std::max(equal.distinct_values, distinct_values_(*info));
      if (equal.distinct_values == 0) equal.distinct_values = smallest;
    }
  }

  static Merit merit(const Group& group, const Part& left, const Part& right) {
    constexpr double kConditionSelectivity = 0.4;
    Merit result{Merit::Link::kNone, left.size.rows * right.size.rows};
    const double smaller_table = std::min(left.size.table_rows, right.size.table_rows);
    double largest = 1;
    double product = 1;
    const auto add_equality = [&](double distinct_values) {
      result.link = Merit::Link::kEquality;
      largest = std::max(largest, distinct_values);
      product *= distinct_values;
    };
    for (const EqualColumns& equal : group.classes) {
      if (!only(equal.columns, left.node->columns).empty() &&
          !only(equal.columns, right.node->columns).empty()) {
        add_equality(equal.distinct_values);
      }
    }
    const Columns available = united(left.node->columns, right.node->columns);
    for (const Expr& condition : group.conditions) {
      if (!contains_all(available, columns_in(*condition))) continue;
      const auto comparison = as_comparison_across(*condition, left.node->columns, right.node->columns);
      if (comparison && comparison->is_equality()) {
        add_equality(smaller_table);
      } else {
        result.link = std::min(result.link, Merit::Link::kCondition);
        result.rows *= kConditionSelectivity;
      }
    }
    // The columns of a composite key are not independent: together they have no more values than its table.
    result.rows = std::max(1.0, result.rows / std::max(largest, std::min(product, smaller_table)));
    return result;
  }

  void choose(Group& group, bool& counted) {
    if (!counted && group.parts.size() > 2) count_distinct_values(group);
    counted = true;
    std::optional<std::tuple<Merit, std::uint32_t, std::uint32_t>> best;
    for (std::uint32_t left = 0; left < group.parts.size(); ++left) {
      for (std::uint32_t right = left + 1; right < group.parts.size(); ++right) {
        const std::tuple candidate{merit(group, group.parts[left], group.parts[right]), left, right};
        if (!best || candidate < *best) best = candidate;
      }
    }
    order_.resize(next_);
    order_.insert(order_.end(), {std::get<1>(best.value()), std::get<2>(best.value())});
  }

  /// Takes from the group the conditions that read only `columns`.
  static std::vector<Expr> take_conditions(Group& group, const Columns& columns) {
    std::vector<Expr> taken;
    for (Expr& condition : group.conditions) {
      if (contains_all(columns, columns_in(*condition))) taken.push_back(std::move(condition));
    }
    std::erase(group.conditions, nullptr);
    return taken;
  }

  Expr equal(ColumnId left, ColumnId right) const {
    return compare(duckdb::ExpressionType::COMPARE_EQUAL, build_.ref(left), build_.ref(right));
  }

  void filter_parts(Group& group) const {
    for (Part& part : group.parts) {
      for (Expr& condition : take_conditions(group, part.node->columns))
        Builder::filter(part.node, std::move(condition));
      for (const EqualColumns& equals : group.classes) {
        const Columns own = only(equals.columns, part.node->columns);
        for (std::size_t i = 1; i < own.size(); ++i) Builder::filter(part.node, equal(own[0], own[i]));
      }
    }
  }

  NodePtr join_all(Group& group) {
    gather_classes(group);
    filter_parts(group);
    guess_sizes(group);
    for (bool counted = false; group.parts.size() > 1; next_ += 2) {
      const bool recorded = next_ + 1 < order_.size() && order_[next_] < order_[next_ + 1] &&
                            order_[next_ + 1] < group.parts.size();
      if (!recorded) choose(group, counted);
      Part& left = group.parts[order_[next_]];
      Part& right = group.parts[order_[next_ + 1]];
      left.size = {merit(group, left, right).rows, std::max(left.size.table_rows, right.size.table_rows)};

      std::vector<Expr> conditions = take_conditions(group, united(left.node->columns, right.node->columns));
      for (const EqualColumns& equals : group.classes) {
        const Columns on_left = only(equals.columns, left.node->columns);
        const Columns on_right = only(equals.columns, right.node->columns);
        if (!on_left.empty() && !on_right.empty()) conditions.push_back(equal(on_left[0], on_right[0]));
      }
      left.node =
          Builder::join(JoinKind::kInner, std::move(left.node), std::move(right.node), std::move(conditions));
      lower_join(build_, *left.node);
      group.parts.erase(group.parts.begin() + order_[next_ + 1]);
    }
    return std::move(group.parts[0].node);
  }

  Builder& build_;
  JoinOrder& order_;
  const std::function<double(const ColumnInfo&)>& distinct_values_;
  std::size_t next_ = 0;
};

}  // namespace

void order_joins(Builder& build, JoinOrder& order,
                 const std::function<double(const ColumnInfo&)>& distinct_values) {
  Orderer orderer(build, order, distinct_values);
  for (const auto& shared : build.plan().shared) orderer.visit(shared->root);
  orderer.visit(build.plan().root);
}

}  // namespace deltaic::plan
