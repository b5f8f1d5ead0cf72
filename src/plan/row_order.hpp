// The one order of a stream query's rows, however DuckDB or a view joins and groups them: by its `ORDER BY`,
// then groups by key, and other rows as their tables have them, the table `stream` first.
//
// Both functions rewrite a plan that is bound but not yet optimized, so that `LIMIT`, `DISTINCT ON`, windows
// and aggregates such as `first` meet their rows in that order. Parts in which no order shows stay as they
// are.
#pragma once

#include <string>

#include <duckdb.hpp>
#include <duckdb/planner/binder.hpp>

namespace deltaic::plan {

/// For a plan that DuckDB runs. Its result is sorted too.
void fix_row_order(duckdb::Binder& binder, duckdb::unique_ptr<duckdb::LogicalOperator>& plan,
                   const std::string& stream);

/// For a plan that becomes a view, whose windows must then break their ties by the order of their input.
void fix_row_order_of_view(duckdb::Binder& binder, duckdb::unique_ptr<duckdb::LogicalOperator>& plan,
                           const std::string& stream);

/// The alias of the list that they add to an `UNNEST` to number its elements. It pads no other list.
inline constexpr const char* kPositionsAlias = "positions of the elements";

}  // namespace deltaic::plan
