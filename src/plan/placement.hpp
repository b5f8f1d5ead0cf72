// Where a node's rows are among the members of a store with shards, and how they get elsewhere.
#pragma once

#include "plan/builder.hpp"
#include "plan/statistics.hpp"

namespace deltaic::plan {

struct Placement {
  enum class Site : std::uint8_t {
    /// Any member can compute all of them from its own copies.
    kAnywhere,
    kHead,
    /// The same for a level of a recursion, which cannot leave.
    kRecursion,
    kShards,
  };
  Site site = Site::kAnywhere;
  /// On the shards: for each part of the key whose hash says which has a row, the columns that hold it. Empty
  /// if there is no such key.
  std::vector<Columns> key;
  /// A guess.
  double rows = 1;

  bool is_split() const { return site == Site::kShards; }
  /// Whether rows that agree on these columns are at one member.
  bool keeps_together(const Columns& columns) const;
  /// Notes that two columns have the same values.
  void add_equal(ColumnId first, ColumnId second);
  /// Forgets the columns that are not among these.
  void keep_only(const Columns& columns);
};

/// A node and its placement. Each method that moves its rows takes the reason, as a phrase for users.
struct Placed {
  NodePtr& node;
  Placement& at;

  void move_by(const Columns& key, const std::string& reason) const;
  void move_to_all_shards(const std::string& reason) const;
  /// Does nothing unless they are split.
  void move_to_head(const std::string& reason) const;
};

/// Brings the rows that joins must pair to one member, by the way that moves the fewest.
class JoinPlacer {
 public:
  /// An equality, with its sides on those of a join.
  struct Link {
    Expr left;
    Expr right;
  };
  using Links = std::vector<Link>;

  JoinPlacer(Builder& build, Guesses& guesses, std::size_t shards)
      : build_(build), guesses_(guesses), shards_(static_cast<double>(shards)) {}

  static Links links_of(const std::vector<Expr>& conditions, const Node& left, const Node& right);

  /// Returns the placement of the result.
  Placement place(JoinKind kind, Placed left, Placed right, const Links& links);
  /// Joins the parts of adjacent inner joins into `result`: first those that are together already.
  Placement place_all(std::vector<NodePtr> parts, std::vector<Placement> placements,
                      std::vector<Expr> conditions, NodePtr& result);

  /// How many values these columns have together, at most.
  double count_groups(const Columns& columns, double rows);

 private:
  struct Way;

  Way cheapest_way(JoinKind kind, Placed left, Placed right, const Links& links) const;
  double count_rows(JoinKind kind, Placed left, Placed right, const Links& links);
  double count_values(const duckdb::Expression& value);

  Builder& build_;
  Guesses& guesses_;
  double shards_;
  /// By table and column.
  std::map<std::pair<store::ObjectId, std::size_t>, double> values_;
};

}  // namespace deltaic::plan
