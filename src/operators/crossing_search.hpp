#pragma once

#include "plan/node.hpp"

namespace deltaic::operators {

/// A row's test changes at `time`, and otherwise only within `slack` of that.
struct CrossingPlace {
  static constexpr store::Time kNever = store::Time{1} << 62;
  /// The slack of a row about which nothing is known.
  static constexpr store::Time kErratic = store::Time{1} << 61;

  store::Time slack = 0;
  store::Time time = kNever;

  auto operator<=>(const CrossingPlace&) const = default;
};

/// Evaluates a `plan::Crossing` on rows that start with `columns`, from any thread.
class CrossingSearch {
 public:
  using Numbers = std::vector<std::optional<std::int64_t>>;

  CrossingSearch(const plan::Crossing& crossing, const plan::Columns& columns);

  static plan::Expr resolve(const duckdb::Expression& value, const plan::Columns& columns);

  /// Whether places say anything about this time, which they do from 1901 to 2198.
  static bool covers(store::Time time);

  /// Gives `placed` the rows' columns, and then their slack and time. Those follow from each row alone, so
  /// one that leaves finds its entry again.
  void add_places(duckdb::ClientContext& context, const duckdb::DataChunk& rows,
                  duckdb::DataChunk& placed) const;
  duckdb::Vector test_at(duckdb::ClientContext& context, const duckdb::DataChunk& rows,
                         store::Time time) const;
  /// The same for any expression that has been resolved as the test is.
  static duckdb::Vector value_at(duckdb::ClientContext& context, const duckdb::Expression& value,
                                 const duckdb::DataChunk& rows, store::Time time);
  /// The test as 1, 0 or nothing.
  Numbers outcomes_at(duckdb::ClientContext& context, const duckdb::DataChunk& rows, store::Time time) const;

 private:
  std::vector<CrossingPlace> places_of(duckdb::ClientContext& context, const duckdb::DataChunk& rows) const;

  plan::Expr test_;
  plan::Expr outcome_;
  plan::Expr distance_;
  plan::Expr slack_;
};

}  // namespace deltaic::operators
