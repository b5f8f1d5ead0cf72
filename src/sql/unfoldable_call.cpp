#include "sql/unfoldable_call.hpp"

#include <duckdb/planner/expression/bound_function_expression.hpp>

namespace deltaic::sql {
namespace {

using Arguments = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

class UnfoldableCall final : public duckdb::BoundFunctionExpression {
 public:
  UnfoldableCall(const duckdb::BoundScalarFunction& called, Arguments arguments,
                 const duckdb::FunctionData* data)
      : BoundFunctionExpression(called, std::move(arguments), data != nullptr ? data->Copy() : nullptr) {}

  bool IsFoldable() const override { return false; }

  duckdb::unique_ptr<duckdb::Expression> Copy() const override {
    Arguments arguments;
    for (const auto& argument : GetChildren()) arguments.push_back(argument->Copy());
    auto copy = duckdb::make_uniq<UnfoldableCall>(Function(), std::move(arguments), BindInfo().get());
    copy->CopyProperties(*this);
    return copy;
  }
};

}  // namespace

duckdb::unique_ptr<duckdb::Expression> unfoldable_call(duckdb::FunctionBindExpressionInput& input) {
  // So that a lambda around it shows that it varies.
  input.bound_function.SetStability(duckdb::FunctionStability::CONSISTENT_WITHIN_QUERY);
  return duckdb::make_uniq<UnfoldableCall>(input.bound_function, std::move(input.children),
                                           input.bind_data.get());
}

}  // namespace deltaic::sql
