#include "sql/clock_watch.hpp"

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>

namespace deltaic::sql {
namespace {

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

}  // namespace

bool reads_clock(const duckdb::Identifier& name, std::size_t arguments) {
  return arguments <= 1 &&
         std::ranges::any_of(kClockFunctions, [&](const char* known) { return name == known; });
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

duckdb::unique_ptr<duckdb::Expression> ClockWatch::on_bind(duckdb::FunctionBindExpressionInput& input) {
  if (active_watch != nullptr && reads_clock(input.bound_function.GetName(), input.children.size())) {
    active_watch->seen_ = input.bound_function.GetName().GetIdentifierName();
    if (active_watch->prevent_folding_)
      input.bound_function.SetStability(duckdb::FunctionStability::VOLATILE);
  }
  return nullptr;
}

}  // namespace deltaic::sql
