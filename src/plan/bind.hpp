// From a query's text to DuckDB's bound plan, in a form that holds for all future rows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/logical_operator.hpp>

#include "plan/volatility.hpp"
#include "zset/batch.hpp"

namespace deltaic::plan {

struct BoundQuery {
  duckdb::unique_ptr<duckdb::LogicalOperator> root;
  duckdb::shared_ptr<duckdb::Binder> binder;
  std::vector<std::string> names;
  Types types;
  std::string text;
  /// A function that reads the clock, if its value of the moment is in the plan as a constant. Only
  /// binding the text again then gives the right rows.
  std::optional<std::string> folded_clock;
  bool reads_clock = false;
  /// Whether its rows have the order of `row_order.hpp`.
  bool has_row_order = false;
  /// Whether it calls a function such as `random()`.
  bool varies_by_row = false;
  /// Format 1 may have stored a state for it, which may not be possible to build again.
  bool is_of_format_1 = false;
};

/// Binds one `SELECT`, decorrelates it, simplifies its expressions and pushes its filters down. Nothing that
/// it does depends on the rows in the tables or on the clock. The context must be in a transaction.
/// With an `ordered_stream`, rows count in the order in which that table and the others got them.
BoundQuery bind_query(duckdb::ClientContext& context, const std::string& query,
                      const std::string& ordered_stream, bool is_of_format_1);

/// What that does to a plan after it is bound. If it is to `run_again`, the clock is not folded into it.
void prepare_plan(duckdb::Binder& binder, duckdb::unique_ptr<duckdb::LogicalOperator>& root, bool run_again);

/// A part of such a plan as bytes, and those as a query again, which may be in another process.
std::string save_plan(duckdb::ClientContext& context, const duckdb::LogicalOperator& root);
BoundQuery load_plan(duckdb::ClientContext& context, const std::string& bytes);

}  // namespace deltaic::plan
