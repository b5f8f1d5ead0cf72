#include "database/step_inputs.hpp"

#include <duckdb/optimizer/optimizer_extension.hpp>

namespace deltaic::database {
namespace {

constexpr const char* kReadsKey = "deltaic_step_reads";
constexpr const char* kWatchingKey = "deltaic_watching_plans";

/// Table functions that read objects of the store, and those whose rows come from their arguments alone.
constexpr std::array kStoreScans{"deltaic_table", "changes", "rejects"};
constexpr std::array kGenerators{"range",      "generate_series", "unnest",   "repeat",
                                 "repeat_row", "json_each",       "json_tree"};

}  // namespace

struct StepInputs::Reads final : duckdb::ClientContextState {
  bool from_store = false;
  bool from_outside = false;
};

StepInputs::StepInputs(duckdb::ClientContext& context)
    : context_(context), scope_(context), reads_(context.registered_state->GetOrCreate<Reads>(kReadsKey)) {
  if (context.registered_state->Get<duckdb::ClientContextState>(kWatchingKey)) return;
  context.registered_state->GetOrCreate<duckdb::ClientContextState>(kWatchingKey);
  duckdb::OptimizerExtension watcher;
  watcher.pre_optimize_function = [](duckdb::OptimizerExtensionInput& input,
                                     duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
    if (const auto reads = input.context.registered_state->Get<Reads>(kReadsKey)) note_scans(*plan, *reads);
  };
  duckdb::OptimizerExtension::Register(duckdb::DBConfig::GetConfig(context), std::move(watcher));
}

StepInputs::~StepInputs() { context_.registered_state->Remove(kReadsKey); }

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
