#pragma once

#include <string>
#include <vector>

#include "deltaic/builder.hpp"
#include "frames/compiler/scope.hpp"

namespace deltaic::frames {

/// What method chains compile to, for the builder and for chains of functions alike.
///
/// It is the one `SELECT … FROM … WHERE …` that a chain of calls amounts to. Computed columns are substituted
/// where they are used, and a subquery begins only where SQL needs one. So the text names no column that the
/// chain does not use, and stays the same when a source gains one.
class Frame {
 public:
  /// Over a table's name or a subquery in parentheses, with these columns.
  Frame(std::string relation, const std::vector<std::string>& columns);

  const Scope& scope() const { return scope_; }
  /// The `FROM` and `WHERE` clauses.
  std::string clauses() const;
  std::string to_sql() const;
  /// With any select list in place of its own columns.
  std::string selecting(const std::string& list) const { return "SELECT " + list + " " + clauses(); }
  /// One row for each value of `groups`, or one in all.
  std::string aggregating(std::vector<ScopeColumn> groups, const std::vector<ScopeColumn>& metrics) const;
  /// The rows of both, whose columns go by position.
  std::string with_rows_of(const Frame& other) const { return to_sql() + " UNION ALL " + other.to_sql(); }

  /// The name of the first source's column that this one passes through, if it does.
  std::optional<std::string> first_source_column(const ScopeColumn& column) const;

  void alias(const std::string& name);
  void join(Frame other, const std::vector<JoinKey>& on, JoinKind how);
  void filter(std::string predicate);
  void mutate(std::vector<ScopeColumn> columns);
  void select(std::vector<ScopeColumn> columns);
  /// Makes the block a subquery of itself, with every name as it was but those that `select` dropped.
  void nest();

 private:
  bool is_plain() const;
  void read_from(std::size_t relation);
  void merge_key(std::size_t left, std::size_t right, JoinKind how);
  void forget_dropped();

  Scope scope_;
  /// The relations are called `s0`, `s1` and so on here too, but a subquery counts as one.
  std::string first_relation_;
  std::string joins_;
  std::size_t relations_ = 1;
  std::size_t sources_ = 1;
  bool is_nested_ = false;
  std::vector<std::string> filters_;
};

/// `value AS name, …`
std::string select_list(const std::vector<ScopeColumn>& columns);

}  // namespace deltaic::frames
