// The operators of DuckDB's plans whose results tell in which order their rows came, and how to give them
// one.
#pragma once

#include <duckdb/planner/operator/list.hpp>

#include "plan/expression.hpp"

namespace deltaic::plan {

using OrderKeys = duckdb::vector<duckdb::BoundOrderByNode>;

void append_keys(OrderKeys& to, const OrderKeys& keys);

/// Whether the order of the operator's input can change which rows it gives.
bool observes_order(const duckdb::LogicalOperator& op);

/// Makes the calls that observe order take their rows by `keys`, after any order of their own.
void order_calls(duckdb::LogicalAggregate& aggregate, const OrderKeys& keys);

/// Makes DuckDB meet the ties of a window by `keys`. It may put a filter above, which passes every row.
void order_ties(duckdb::ClientContext& context, duckdb::unique_ptr<duckdb::LogicalOperator>& window,
                const OrderKeys& keys);

/// Leaves an `ASOF` join only the last by `keys` of the right rows that have one key and time.
void keep_last_versions(duckdb::LogicalComparisonJoin& join, const OrderKeys& keys);

/// `row_number() OVER ()`.
duckdb::unique_ptr<duckdb::BoundWindowExpression> bound_row_number(duckdb::ClientContext& context);

/// A call of one of DuckDB's scalar functions.
Expr bound_call(duckdb::ClientContext& context, const char* function, Expr first, Expr second = nullptr);

}  // namespace deltaic::plan
