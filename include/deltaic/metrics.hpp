/// What `Builder::aggregate` and `Builder::accumulate` compute. A column may also be any SQL expression.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "deltaic/cell_visitor.hpp"
#include "deltaic/result.hpp"

/// One value for each group. Each means its SQL counterpart.
namespace deltaic::agg {

struct Metric {
  /// An aggregate call, in which `$1` and `$2` stand for the inputs.
  std::string sql;
  std::vector<std::string> inputs;
};

DELTAIC_API std::string to_sql(const Metric& metric);

enum class How : std::uint8_t { kSample, kPop };

inline Metric count() { return {"count(*)", {}}; }
inline Metric sum(const std::string& column) { return {"sum($1)", {column}}; }
inline Metric mean(const std::string& column) { return {"avg($1)", {column}}; }
inline Metric min(const std::string& column) { return {"min($1)", {column}}; }
inline Metric max(const std::string& column) { return {"max($1)", {column}}; }
inline Metric product(const std::string& column) { return {"product($1)", {column}}; }
inline Metric var(const std::string& column, How how = How::kSample) {
  return {how == How::kSample ? "var_samp($1)" : "var_pop($1)", {column}};
}
inline Metric stddev(const std::string& column, How how = How::kSample) {
  return {how == How::kSample ? "stddev_samp($1)" : "stddev_pop($1)", {column}};
}
inline Metric weight_total(const std::string& w) { return sum(w); }
inline Metric weighted_sum(const std::string& x, const std::string& w) { return {"sum($1 * $2)", {x, w}}; }
/// A row whose `x` is NULL has no weight. NULL if the weights add up to zero.
inline Metric weighted_average(const std::string& x, const std::string& w) {
  return {"sum($1 * $2) / nullif(sum(CASE WHEN $1 IS NOT NULL THEN $2 END), 0)", {x, w}};
}
inline Metric covariance(const std::string& x, const std::string& y, How how = How::kSample) {
  return {how == How::kSample ? "covar_samp($1, $2)" : "covar_pop($1, $2)", {x, y}};
}
inline Metric pearson_correlation(const std::string& x, const std::string& y) {
  return {"corr($1, $2)", {x, y}};
}
/// Of the least-squares line of `y` on `x`.
inline Metric ols_slope(const std::string& x, const std::string& y) { return {"regr_slope($2, $1)", {x, y}}; }
inline Metric ols_intercept(const std::string& x, const std::string& y) {
  return {"regr_intercept($2, $1)", {x, y}};
}
inline Metric argmin(const std::string& arg, const std::string& by) { return {"arg_min($1, $2)", {arg, by}}; }
inline Metric argmax(const std::string& arg, const std::string& by) { return {"arg_max($1, $2)", {arg, by}}; }
inline Metric bool_and(const std::string& column) { return {"bool_and($1)", {column}}; }
inline Metric bool_or(const std::string& column) { return {"bool_or($1)", {column}}; }
inline Metric bit_and(const std::string& column) { return {"bit_and($1)", {column}}; }
inline Metric bit_or(const std::string& column) { return {"bit_or($1)", {column}}; }

}  // namespace deltaic::agg

/// One value for each row, from the rows of its group up to it.
namespace deltaic::acc {

/// A fold of the caller's own. Its state is stored with the view, as bytes that only `step` reads.
struct Fold {
  /// Shows the row to a visitor, as fields.
  using Row = std::function<void(CellVisitor&)>;

  /// Names what `step` computes: another name is another definition.
  std::string identity;
  std::string initial_state;
  /// The SQL type of the output.
  std::string type = "DOUBLE";
  /// Updates the state, and returns the row's output. It may be called from any thread.
  std::function<Value(std::string& state, const Row& row)> step;
};

struct Metric {
  /// Window calls, in which `$1` stands for the input, `$2` for the window, and `$3` for the `along` column
  /// as a number, in seconds if it is a time.
  std::string sql;
  std::string input = "NULL";
  /// Set by `scan`, whose input is the whole row.
  std::shared_ptr<const Fold> fold;
};

inline Metric count() { return {"row_number() OVER $2"}; }
/// These five skip NULL.
inline Metric sum(const std::string& column) { return {"sum($1) OVER $2", column}; }
inline Metric min(const std::string& column) { return {"min($1) OVER $2", column}; }
inline Metric max(const std::string& column) { return {"max($1) OVER $2", column}; }
inline Metric first(const std::string& column) { return {"first_value($1 IGNORE NULLS) OVER $2", column}; }
inline Metric product(const std::string& column) { return {"product($1) OVER $2", column}; }

DELTAIC_API Metric lag(const std::string& column, std::int64_t n);
inline Metric prev(const std::string& column) { return lag(column, 1); }
/// The first coefficient is on the oldest value. NULL until the group has enough rows; a NULL counts as 0.
DELTAIC_API Metric convolution(const std::string& column, const std::vector<double>& kernel);
/// `alpha * x + (1 - alpha) * previous`, seeded by the first value.
DELTAIC_API Metric ema(const std::string& column, double alpha);
/// The same with `alpha = 1 - exp(-lam * gap)`, where the gap is measured in the `along` column.
DELTAIC_API Metric tema(const std::string& column, double lam);
/// The process keeps the fold from `accumulate` on, so that any later refresh can run it.
DELTAIC_API Metric scan(Fold fold);
/// Call before the code of the folds goes away, as when an interpreter exits.
DELTAIC_API void forget_folds();

}  // namespace deltaic::acc
