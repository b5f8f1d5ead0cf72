#include "operators/exact_frames.hpp"

#include <duckdb/function/aggregate_function.hpp>

#include "operators/exact_number.hpp"

namespace deltaic::operators {
namespace {

struct ExactTotal {
  ExactNumber sum;
  std::int64_t count = 0;
};

/// In the form that DuckDB's `AggregateFunction::UnaryAggregate` asks for.
// NOLINTBEGIN(readability-identifier-naming)
template <bool kAverage>
struct ExactOperation {
  template <class State>
  static void Initialize(State& state) {
    new (&state) State();
  }
  template <class Input, class State, class>
  static void Operation(State& state, const Input& value, duckdb::AggregateUnaryInput& input) {
    ConstantOperation<Input, State, void>(state, value, input, 1);
  }
  template <class Input, class State, class>
  static void ConstantOperation(State& state, const Input& value, duckdb::AggregateUnaryInput&,
                                duckdb::idx_t count) {
    state.sum.add(value, static_cast<std::int64_t>(count));
    state.count += static_cast<std::int64_t>(count);
  }
  template <class State, class>
  static void Combine(const State& source, State& target, duckdb::AggregateInputData&) {
    target.sum.add(source.sum, 1);
    target.count += source.count;
  }
  template <class Result, class State>
  static void Finalize(State& state, Result& result, duckdb::AggregateFinalizeData& data) {
    if (state.count == 0) {
      data.ReturnNull();
    } else {
      result = state.sum.divided_by(kAverage ? state.count : 1);
    }
  }
  template <class State>
  static void Destroy(State& state, duckdb::AggregateInputData&) {
    state.~State();
  }
  static bool IgnoreNull() { return true; }
};
// NOLINTEND(readability-identifier-naming)

template <bool kAverage>
duckdb::AggregateFunctionCallbacks exact_callbacks() {
  using Function = duckdb::AggregateFunction;
  using Operation = ExactOperation<kAverage>;
  Function function = Function::UnaryAggregate<ExactTotal, double, double, Operation,
                                               duckdb::AggregateDestructorType::LEGACY>(
      duckdb::LogicalType::DOUBLE, duckdb::LogicalType::DOUBLE);
  function.SetStateDestructorCallback(Function::StateDestroy<ExactTotal, Operation>);
  return function.GetCallbacks();
}

}  // namespace

void make_exact(duckdb::BoundWindowExpression& function) {
  const auto& aggregate = function.AggregateFunctionMutable();
  if (!aggregate || function.GetChildren().size() != 1 ||
      function.GetChildren()[0]->GetReturnType() != duckdb::LogicalType::DOUBLE)
    return;
  if (aggregate->GetName() == "sum") aggregate->SetCallbacks(exact_callbacks<false>());
  if (aggregate->GetName() == "avg" || aggregate->GetName() == "mean")
    aggregate->SetCallbacks(exact_callbacks<true>());
}

}  // namespace deltaic::operators
