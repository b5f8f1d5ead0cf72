#include "sql/action.hpp"

#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>
#include "sql/errors.hpp"

namespace deltaic::sql {
namespace {

using Action = std::function<void(duckdb::ClientContext&)>;

class PhysicalAction final : public duckdb::PhysicalOperator {
 public:
  PhysicalAction(duckdb::PhysicalPlan& plan, Action action)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, {duckdb::LogicalType::BIGINT}, 0),
        action_(std::move(action)) {}

  bool IsSource() const override { return true; }

  duckdb::SourceResultType GetDataInternal(duckdb::ExecutionContext& context, duckdb::DataChunk& /*rows*/,
                                           duckdb::OperatorSourceInput& /*input*/) const override {
    called_by_duckdb([&] { action_(context.client); });
    return duckdb::SourceResultType::FINISHED;
  }

 private:
  Action action_;
};

class LogicalAction final : public duckdb::LogicalExtensionOperator {
 public:
  explicit LogicalAction(Action action) : action_(std::move(action)) {}

  bool RequireOptimizer() const override { return false; }
  bool SupportSerialization() const override { return false; }
  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<PhysicalAction>(std::move(action_));
  }

 private:
  void ResolveTypes() override { types = {duckdb::LogicalType::BIGINT}; }

  Action action_;
};

}  // namespace

duckdb::unique_ptr<duckdb::LogicalOperator> plan_action(Action action) {
  return duckdb::make_uniq<LogicalAction>(std::move(action));
}

}  // namespace deltaic::sql
