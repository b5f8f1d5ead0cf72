#pragma once

#include <duckdb/common/enums/merge_action_type.hpp>
#include <duckdb/execution/physical_operator.hpp>
#include <duckdb/storage/temporary_memory_manager.hpp>

#include "sql/catalog.hpp"

namespace deltaic::sql {

using Expressions = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

/// What to do with some input rows. Each row meets the first action whose case and condition it fits.
struct WriteAction {
  duckdb::MergeActionType type = duckdb::MergeActionType::MERGE_INSERT;
  /// In a `MERGE`, the rows that it is for.
  std::optional<duckdb::MergeActionCondition> match;
  duckdb::unique_ptr<duckdb::Expression> condition;
  /// The whole new row of an insert or update, or the message of an error.
  Expressions values;
};

/// Any statement that writes rows, in the terms of the most general one, `MERGE`.
struct WritePlan {
  /// An existing table, or else one to create.
  store::ObjectId table = 0;
  std::optional<store::Definition> create;
  bool or_replace = false;
  /// Whether the inserted rows are the table's whole new state.
  bool is_sync = false;

  std::vector<WriteAction> actions;
  /// Where the input has a stored row's id, and then its columns.
  std::size_t stored_row = 0;
  /// In a `MERGE` that needs it, the input column that is NULL where the source has no row.
  std::optional<std::size_t> source_marker;

  /// For `RETURNING`: expressions over the row written or deleted, its id, and the action's name.
  Expressions returned;
  /// Whether the input may come in any order.
  bool is_unordered = false;
};

/// The operator in which every write ends. It gives the number of rows affected, or the returned rows.
class WriteSink final : public duckdb::PhysicalOperator {
 public:
  WriteSink(duckdb::PhysicalPlan& physical_plan, duckdb::ClientContext& context, Types output,
            StoreCatalog& catalog, WritePlan plan, duckdb::PhysicalOperator& input);

  std::string GetName() const override { return "WRITE_ROWS"; }
  bool IsSink() const override { return true; }
  bool IsSource() const override { return true; }
  bool ParallelSink() const override { return plan_.is_unordered; }
  bool SinkOrderDependent() const override { return !plan_.is_unordered; }

  duckdb::unique_ptr<duckdb::GlobalSinkState> GetGlobalSinkState(
      duckdb::ClientContext& context) const override;
  duckdb::SinkResultType Sink(duckdb::ExecutionContext& context, duckdb::DataChunk& rows,
                              duckdb::OperatorSinkInput& input) const override;
  duckdb::SinkFinalizeType Finalize(duckdb::Pipeline& pipeline, duckdb::Event& event,
                                    duckdb::ClientContext& context,
                                    duckdb::OperatorSinkFinalizeInput& input) const override;
  duckdb::SourceResultType GetDataInternal(duckdb::ExecutionContext& context, duckdb::DataChunk& rows,
                                           duckdb::OperatorSourceInput& input) const override;

 private:
  StoreCatalog& catalog_;
  WritePlan plan_;
  /// Keeps a join or a sort below from planning with the memory that writing needs.
  duckdb::unique_ptr<duckdb::TemporaryMemoryState> room_;
};

}  // namespace deltaic::sql
