// Names for values that do not depend on their types, by which two plans of one query are compared after an
// input's columns were widened.
//
// Two values get one name only if they are equal for all rows from before the widening. So a cast that keeps
// those rows' values has the name of its operand, and a function whose result may depend on the types of its
// arguments, such as `//` or a cast to text, has them in its name.
#pragma once

#include <map>

#include <duckdb/function/function.hpp>

#include "plan/expression.hpp"

namespace deltaic::plan {

struct Meaning {
  std::string name;
  /// A type that holds its values in the earlier rows. `SQLNULL` if they are all NULL.
  duckdb::LogicalType domain;
  /// It may be computed again for an earlier row, and then be -0.0 where whole numbers gave 0.
  bool may_sign_zero = false;
};

/// Whether a cast to `type` keeps each value of `domain`, unless it fails.
bool keeps_values(const duckdb::LogicalType& domain, const duckdb::LogicalType& type);

class Namer {
 public:
  struct Operand {
    Meaning meaning;
    duckdb::LogicalType type;
  };
  using Operands = std::vector<Operand>;

  /// A column must be named before any expression that reads it.
  std::map<ColumnId, Meaning> columns;

  /// `is_repeated`: whether the expression is evaluated again when a row leaves.
  Meaning of(const duckdb::Expression& expression, bool is_repeated);
  /// Of an aggregate or window function. `details` are all else that its value depends on.
  Meaning of_aggregate(const std::string& function, const Operands& arguments, const std::string& details,
                       const duckdb::FunctionData* bound, const duckdb::LogicalType& result);

 private:
  Meaning of_function(const duckdb::BoundFunctionExpression& call, const Operands& arguments,
                      bool is_repeated);
  Meaning of_window(const duckdb::BoundWindowExpression& call);
  std::string variant(const std::string& name, const duckdb::FunctionData* bound);

  /// Binding may take arguments away, such as a quantile. These tell calls apart that then look the same.
  std::map<std::string, std::vector<const duckdb::FunctionData*>> variants_;
};

}  // namespace deltaic::plan
