#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <duckdb.hpp>

namespace deltaic::store {

/// What a scan knows about the rows that are wanted: a column compares in this way with one of the values.
/// They have the column's type, and none is NULL. Only an equality has more than one.
struct Restriction {
  std::size_t column = 0;
  duckdb::ExpressionType comparison = duckdb::ExpressionType::COMPARE_EQUAL;
  std::vector<duckdb::Value> values;
  /// Of a statement that runs again: a scan adds their values of the moment to the others.
  std::vector<duckdb::shared_ptr<duckdb::BoundParameterData>> parameters;
};

/// Stands for a part of an index's key among the numbers of columns.
std::size_t column_of_expression(const std::string& sql);

/// The object's column that an expression is a plain reference to, if it is one.
using ColumnOf = std::function<std::optional<std::size_t>(const duckdb::Expression&)>;

/// Adds the restrictions that follow from a condition, which may be none.
void add_restrictions(const duckdb::Expression& condition, const ColumnOf& column_of,
                      std::vector<Restriction>& restrictions);

}  // namespace deltaic::store
