#include "plan/volatility.hpp"

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>

namespace deltaic::plan {
namespace {

using duckdb::BoundFunctionExpression;
using duckdb::FunctionStability;
using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

/// The last three pass for consistent in DuckDB. Of `age`, only the form with one argument reads the clock.
constexpr std::array kClockFunctions{"now",
                                     "get_current_timestamp",
                                     "transaction_timestamp",
                                     "get_current_time",
                                     "current_date",
                                     "today",
                                     "current_localtime",
                                     "current_localtimestamp",
                                     "age"};

thread_local ClockWatch* active_watch = nullptr;

bool reads_clock(const duckdb::Identifier& name, std::size_t arguments) {
  return arguments <= 1 &&
         std::ranges::any_of(kClockFunctions, [&](const char* known) { return name == known; });
}

bool varies(const BoundFunctionExpression& call) {
  const auto& name = call.Function().GetName();
  if (name == "error") return false;  // It is labelled volatile, but gives no value at all.
  if (reads_clock(name, call.GetChildren().size()) ||
      call.Function().GetStability() != FunctionStability::CONSISTENT)
    return true;
  // A lambda's body is in the bind data, where no iterator goes.
  const auto consistent = [](const OwnedExpression& child) { return child->IsConsistent(); };
  return !call.IsConsistent() && std::ranges::all_of(call.GetChildren(), consistent);
}

void for_each_varying_call(duckdb::LogicalOperator& op,
                           const std::function<void(BoundFunctionExpression&)>& visit) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](OwnedExpression* root) {
    duckdb::ExpressionIterator::EnumerateExpression(*root, [&](duckdb::Expression& expression) {
      if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return;
      if (auto& call = expression.Cast<BoundFunctionExpression>(); varies(call)) visit(call);
    });
  });
}

}  // namespace

std::optional<std::string> volatile_function_in(duckdb::LogicalOperator& op) {
  std::optional<std::string> found;
  for_each_varying_call(op, [&](const BoundFunctionExpression& call) {
    found = call.Function().GetName().GetIdentifierName();
  });
  return found;
}

void mark_volatile_functions(duckdb::LogicalOperator& root) {
  for (const auto& child : root.children) mark_volatile_functions(*child);
  for_each_varying_call(root, [](BoundFunctionExpression& call) {
    call.FunctionMutable().SetStability(FunctionStability::VOLATILE);
  });
}

void ClockWatch::install(duckdb::ClientContext& context) {
  for (const char* name : kClockFunctions) {
    const duckdb::QualifiedName path(duckdb::Identifier::SystemCatalog(), duckdb::Identifier::DefaultSchema(),
                                     name);
    for (auto& overload :
         duckdb::Catalog::GetEntry<duckdb::ScalarFunctionCatalogEntry>(context, path).functions.functions) {
      if (overload->HasBindExpressionCallback()) continue;
      auto watched = duckdb::make_shared_ptr<duckdb::ScalarFunction>(*overload);
      watched->SetBindExpressionCallback(on_bind);
      overload = std::move(watched);
    }
  }
}

ClockWatch::ClockWatch(bool prevent_folding) : prevent_folding_(prevent_folding) { active_watch = this; }

ClockWatch::~ClockWatch() { active_watch = nullptr; }

OwnedExpression ClockWatch::on_bind(duckdb::FunctionBindExpressionInput& input) {
  if (active_watch != nullptr && reads_clock(input.bound_function.GetName(), input.children.size())) {
    active_watch->seen_ = input.bound_function.GetName().GetIdentifierName();
    if (active_watch->prevent_folding_) input.bound_function.SetStability(FunctionStability::VOLATILE);
  }
  return nullptr;
}

}  // namespace deltaic::plan
