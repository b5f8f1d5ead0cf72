/// Queries as chains of calls. A chain compiles to SQL, and its output is an ordinary view.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "deltaic/metrics.hpp"
#include "deltaic/store.hpp"

namespace deltaic {

enum class JoinKind : std::uint8_t { kInner, kLeft, kRight, kFull, kSemi, kAnti };

/// Two columns that a join equates. Either may be qualified, as `alias.column`.
struct JoinKey {
  JoinKey(const char* both) : left(both), right(both) {}
  JoinKey(std::string left_name, std::string right_name)
      : left(std::move(left_name)), right(std::move(right_name)) {}

  std::string left;
  std::string right;
};

/// New columns, in order.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

struct OutputOptions {
  /// Checked on every refresh. After `aggregate` it defaults to the grouping columns.
  std::vector<std::string> pk;
  /// When false, no state is kept: each refresh recomputes the rows and stores the difference.
  bool ivm = true;
  Retention retention;
  /// For `append`: whether a change to the past is an error, or is dropped.
  bool fail_on_conflict = true;
  /// For `append`: whether dropped rows are kept in `rejects(name)`.
  bool log_drops = true;
};

/// A query, from `Store::trickle`. Each method leaves this builder as it is and returns another, or throws a
/// `QueryError` that says how to mend the call. The store must not be moved or destroyed meanwhile.
class DELTAIC_API Builder {
 public:
  /// A name for these rows in later expressions and in `sql`. Sources are also called `s0`, `s1` and so on.
  Builder alias(const std::string& name) const;
  /// Keys of the same name come out as one column.
  Builder join(const Builder& other, const std::vector<JoinKey>& on, JoinKind how = JoinKind::kInner) const;
  Builder filter(const std::string& predicate) const;
  /// Adds or replaces columns. The expressions see the input, not each other.
  Builder mutate(const Named<std::string>& columns) const;
  /// Chooses the columns with a SQL select list.
  Builder select(const std::string& list) const;
  /// The groups of an `aggregate` or `accumulate` that names none.
  Builder group_by(const std::vector<std::string>& columns) const;
  Builder aggregate(const std::vector<std::string>& by, const Named<agg::Metric>& metrics) const;
  /// The order of `accumulate`. Ties are broken by the other columns, from left to right.
  Builder along(const std::string& column) const;
  /// Adds running values to each row.
  Builder accumulate(const std::vector<std::string>& by, const Named<acc::Metric>& metrics) const;
  /// Any query, in which these rows go by their alias.
  Builder sql(const std::string& query) const;

  /// Each column's SQL type.
  Named<std::string> schema() const;
  std::uint64_t count() const;
  std::string to_sql() const;

  /// Defines the view `name`, or refreshes it if it has this definition. Returns a builder that reads it.
  Builder merge(const std::string& name, const OutputOptions& options = {}) const;
  /// The same for an insert-only output, whose rows never change once they are written.
  Builder append(const std::string& name, const OutputOptions& options = {}) const;
  /// Whether the `merge` or `append` that returned this builder changed its output.
  bool was_changed() const;

 private:
  friend class Store;
  struct State;
  explicit Builder(State state);
  Builder output(const std::string& name, const OutputOptions& options, bool insert_only) const;

  std::shared_ptr<const State> state_;
};

}  // namespace deltaic
