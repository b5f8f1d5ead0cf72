// A plan's expressions are DuckDB's bound ones. Their column references name our columns.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include <duckdb/planner/expression.hpp>

namespace deltaic::plan {

/// Names a column throughout one plan, wherever it stands in a row.
using ColumnId = std::uint32_t;
using Columns = std::vector<ColumnId>;
using Expr = duckdb::unique_ptr<duckdb::Expression>;

inline bool contains(const Columns& columns, ColumnId column) {
  return std::ranges::find(columns, column) != columns.end();
}
bool contains_all(const Columns& columns, const Columns& wanted);
/// `first`, then those of `second` that are new.
Columns united(Columns first, const Columns& second);
/// Those of `columns` that are also in `allowed`.
Columns only(const Columns& columns, const Columns& allowed);
Columns without(const Columns& columns, const Columns& removed);
/// The column must be there.
std::size_t position_of(const Columns& columns, ColumnId column);

Expr reference(ColumnId column, const duckdb::LogicalType& type, const std::string& name);
/// The column, if the expression is nothing but a reference to it.
std::optional<ColumnId> as_column(const duckdb::Expression& expression);
/// Whether `holds` for the expression, or for any below it.
bool any_part(const duckdb::Expression& expression,
              const std::function<bool(const duckdb::Expression&)>& holds);
Columns columns_in(const duckdb::Expression& expression);
Columns columns_in(const std::vector<Expr>& expressions);
/// A copy that can be evaluated on chunks which hold `columns`.
Expr resolve(const duckdb::Expression& expression, const Columns& columns);

Expr constant(duckdb::Value value);
Expr is_null(Expr value);
Expr is_not_null(Expr value);
Expr negation(Expr condition);
Expr compare(duckdb::ExpressionType comparison, Expr left, Expr right);
/// Either may be null, which stands for no condition.
Expr both(Expr first, Expr second);
Expr either(Expr first, Expr second);
Expr choose(Expr condition, Expr then, Expr otherwise);

/// Adds the conditions that `condition` joins by AND or BETWEEN.
void split_conjunction(Expr condition, std::vector<Expr>& out);

struct Comparison {
  duckdb::ExpressionType type;
  const duckdb::Expression* left;
  const duckdb::Expression* right;

  bool is_equality() const;
  bool is_inequality() const;
  /// Whether the left side must be the greater one.
  bool left_is_greater() const;
  bool is_strict() const;
  Comparison flipped() const;
};
std::optional<Comparison> as_comparison(const duckdb::Expression& expression);
/// The comparison, turned so that its left side reads only `left` and its right side only `right`.
std::optional<Comparison> as_comparison_across(const duckdb::Expression& expression, const Columns& left,
                                               const Columns& right);

/// What remains of an expression without the shifts by constants and the casts that keep values in order.
const duckdb::Expression& monotone_base(const duckdb::Expression& expression);

bool has_frame(const duckdb::BoundWindowExpression& function);
/// Whether the function goes by the places of rows alone, and never asks which rows tie.
bool ignores_ties(const duckdb::BoundWindowExpression& function);

}  // namespace deltaic::plan
