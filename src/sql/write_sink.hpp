#pragma once

#include <duckdb/execution/physical_operator.hpp>
#include <duckdb/storage/temporary_memory_manager.hpp>

#include "sql/catalog.hpp"
#include "sql/writer.hpp"

namespace deltaic::sql {

/// The operator in which every write ends. It gives the number of rows affected, or the returned rows.
class WriteSink final : public duckdb::PhysicalOperator {
 public:
  WriteSink(duckdb::PhysicalPlan& physical_plan, duckdb::ClientContext& context, Types output, WritePlan plan,
            duckdb::PhysicalOperator& input);

  std::string GetName() const override { return "WRITE_ROWS"; }
  bool IsSink() const override { return true; }
  bool IsSource() const override { return true; }
  bool ParallelSink() const override { return plan_.is_unordered || goes_by_batch_; }
  bool SinkOrderDependent() const override { return !plan_.is_unordered; }
  duckdb::OperatorPartitionInfo RequiredPartitionInfo() const override {
    return goes_by_batch_ ? duckdb::OperatorPartitionInfo::BatchIndex()
                          : duckdb::OperatorPartitionInfo::NoPartitionInfo();
  }

  duckdb::unique_ptr<duckdb::GlobalSinkState> GetGlobalSinkState(
      duckdb::ClientContext& context) const override;
  duckdb::unique_ptr<duckdb::LocalSinkState> GetLocalSinkState(
      duckdb::ExecutionContext& context) const override;
  duckdb::SinkResultType Sink(duckdb::ExecutionContext& context, duckdb::DataChunk& rows,
                              duckdb::OperatorSinkInput& input) const override;
  duckdb::SinkNextBatchType NextBatch(duckdb::ExecutionContext& context,
                                      duckdb::OperatorSinkNextBatchInput& input) const override;
  duckdb::SinkCombineResultType Combine(duckdb::ExecutionContext& context,
                                        duckdb::OperatorSinkCombineInput& input) const override;
  duckdb::SinkFinalizeType Finalize(duckdb::Pipeline& pipeline, duckdb::Event& event,
                                    duckdb::ClientContext& context,
                                    duckdb::OperatorSinkFinalizeInput& input) const override;
  duckdb::SourceResultType GetDataInternal(duckdb::ExecutionContext& context, duckdb::DataChunk& rows,
                                           duckdb::OperatorSourceInput& input) const override;

 private:
  WritePlan plan_;
  /// Whether threads read side by side, and the numbers of their batches keep the rows in order.
  bool goes_by_batch_;
  /// Keeps a join or a sort below from planning with the memory that writing needs. The first run
  /// takes it over.
  mutable duckdb::unique_ptr<duckdb::TemporaryMemoryState> room_;
};

}  // namespace deltaic::sql
