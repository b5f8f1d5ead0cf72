// Comparisons in which the row and the clock cannot be told apart, such as `ts > now() - ttl`.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Whether it is an inequality that changes at most once for each row, but for the ways of the calendar.
bool crosses_once(const Builder& build, const duckdb::Expression& test);

/// For such a test, whose parts without the clock had best be columns. It is NULL unless `guard` is true.
Crossing make_crossing(Builder& build, const duckdb::Expression& test, std::optional<ColumnId> guard);

/// The same for a test whose left side is a column of another input.
Nearest make_nearest(Builder& build, const duckdb::Expression& test, std::optional<ColumnId> guard);

/// A test as `CASE WHEN condition THEN then ELSE otherwise END`.
struct TestCases {
  Expr condition;
  Expr then;
  Expr otherwise;
};

/// Takes one choice that involves the clock, as in `coalesce(ts, now())`, out of a comparison's operands.
std::optional<TestCases> as_cases(const Builder& build, const duckdb::Expression& test);

}  // namespace deltaic::plan
