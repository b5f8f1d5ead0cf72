#include "projects/varying_calls.hpp"

#include <duckdb/main/client_context_state.hpp>

#include "plan/volatility.hpp"
#include "sql/clock_watch.hpp"

namespace deltaic::projects {
namespace {

constexpr const char* kVaryingCallsKey = "deltaic_varying_calls";
bool has_varying_call(duckdb::LogicalOperator& node) {
  return plan::volatile_function_in(node) ||
         std::ranges::any_of(node.children, [](const auto& child) { return has_varying_call(*child); });
}

}  // namespace

struct VaryingCalls::Seen final : duckdb::ClientContextState {
  void QueryBegin(duckdb::ClientContext& context) override {
    any = any || sql::names_the_clock(context.GetCurrentQuery());
  }

  bool any = false;
};

VaryingCalls::VaryingCalls(sql::Session& session)
    : seen_(session.context().registered_state->GetOrCreate<Seen>(kVaryingCallsKey)),
      watching_(session, [this](duckdb::LogicalOperator& root) { seen_->any |= has_varying_call(root); }) {
  seen_->any = false;
}

bool VaryingCalls::any() const { return seen_->any; }

}  // namespace deltaic::projects
