// Expressions of the clock alone, and comparisons of rows with them.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

bool has_clock_call(const duckdb::Expression& expression);
/// Whether its value follows from the present time alone, and does not stay the same.
bool is_clock_value(const duckdb::Expression& expression);

/// A `Clock` for such an expression.
NodePtr make_clock(Builder& build, const duckdb::Expression& value);
/// Whether one would never give NULL.
bool is_never_null(const duckdb::Expression& value);

/// `row` against `clock`, which is a clock value. The row's side does not read the clock.
struct ClockTest {
  duckdb::ExpressionType type;
  Expr row;
  Expr clock;
};

/// Nothing unless the condition is an equality or an inequality that can be brought into that form.
std::optional<ClockTest> as_clock_test(const Builder& build, const duckdb::Expression& condition);

/// Where a comparison reads a column that holds a clock value, it gets that value's expression instead.
void inline_clock_columns(Plan& plan);

}  // namespace deltaic::plan
