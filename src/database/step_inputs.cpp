#include "database/step_inputs.hpp"

namespace deltaic::database {
namespace {

constexpr const char* kReadsKey = "deltaic_step_reads";

/// Table functions that read objects of the store, and those whose rows come from their arguments alone.
constexpr std::array kStoreScans{"deltaic_table", "changes", "rejects"};
constexpr std::array kGenerators{"range",      "generate_series", "unnest",   "repeat",
                                 "repeat_row", "json_each",       "json_tree"};

}  // namespace

struct StepInputs::Reads final : duckdb::ClientContextState {
  bool from_store = false;
  bool from_outside = false;
};

StepInputs::StepInputs(sql::Session& session)
    : context_(session.context().shared_from_this()),
      scope_(*context_),
      reads_(context_->registered_state->GetOrCreate<Reads>(kReadsKey)),
      watching_(session, [this](duckdb::LogicalOperator& plan) { note_scans(plan, *reads_); }) {}

StepInputs::~StepInputs() { context_->registered_state->Remove(kReadsKey); }

void StepInputs::note_read(duckdb::ClientContext& context, store::ObjectId object) {
  if (const auto reads = context.registered_state->Get<Reads>(kReadsKey)) reads->from_store = true;
  note_write(context, object);
}

void StepInputs::note_write(duckdb::ClientContext& context, store::ObjectId object) {
  if (auto* scope = sql::BindingScope::of(context)) scope->note(object);
}

bool StepInputs::read_only_tables() const { return reads_->from_store && !reads_->from_outside; }

void StepInputs::note_scans(duckdb::LogicalOperator& plan, Reads& reads) {
  for (const auto& child : plan.children) note_scans(*child, reads);
  if (plan.type != duckdb::LogicalOperatorType::LOGICAL_GET) return;
  const auto is_called = [&](const char* name) {
    return plan.Cast<duckdb::LogicalGet>().function.GetName() == name;
  };
  if (std::ranges::any_of(kStoreScans, is_called)) {
    reads.from_store = true;
  } else if (std::ranges::none_of(kGenerators, is_called)) {
    reads.from_outside = true;
  }
}

}  // namespace deltaic::database
