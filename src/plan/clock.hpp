// Expressions of the clock alone, and comparisons of rows with them.
#pragma once

#include "plan/builder.hpp"

namespace deltaic::plan {

/// Whether it calls a function with one of these names.
bool is_named(const duckdb::Expression& call, std::initializer_list<const char*> names);
bool has_operands(const duckdb::Expression& call, const char* name, std::size_t count);
const duckdb::Expression& operand_of(const duckdb::Expression& call, std::size_t number);
/// Null unless it is a constant other than NULL.
const duckdb::Value* known_value(const duckdb::Expression& expression);

std::string setting_of(const Builder& build, const char* name);
bool is_utc(const std::string& zone);

/// A copy that has `time`, a `TIMESTAMPTZ`, in place of the clock.
Expr at_time(const Builder& build, const duckdb::Expression& value, const duckdb::Expression& time);
/// As in a `Clock`.
std::vector<Expr> hands_of(const Builder& build, const duckdb::Expression& value);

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

/// Where a comparison reads a column that is computed from the clock, it gets that expression instead.
void inline_clock_columns(Builder& build);

}  // namespace deltaic::plan
