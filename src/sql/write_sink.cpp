#include "sql/write_sink.hpp"

#include <duckdb/storage/buffer_manager.hpp>

#include <duckdb/execution/physical_plan_generator.hpp>
#include "sql/errors.hpp"

namespace deltaic::sql {
namespace {

using duckdb::DataChunk;

struct WriteState final : duckdb::GlobalSinkState {
  duckdb::idx_t MaxThreads(duckdb::idx_t of_source) override {
    return std::min<duckdb::idx_t>(of_source, writer.value().lanes());
  }

  duckdb::unique_ptr<duckdb::TemporaryMemoryState> room;
  /// Held to bind for a lane, and to write if rows are returned.
  std::mutex mutex;
  duckdb::unique_ptr<duckdb::ColumnDataCollection> returned;
  duckdb::ColumnDataScanState returned_so_far;
  std::optional<Writer> writer;
  std::uint64_t affected = 0;
};

struct LaneState final : duckdb::LocalSinkState {
  void pass() {
    const bool has_batch = partition_info.batch_index.IsValid();
    lane->pass(has_batch ? partition_info.batch_index.GetIndex() : 0,
               has_batch ? partition_info.min_batch_index.GetIndex() : 0);
  }

  /// Made for its first rows.
  std::unique_ptr<Writer::Lane> lane;
};

duckdb::unique_ptr<duckdb::TemporaryMemoryState> room_for_writing(duckdb::ClientContext& context) {
  constexpr std::uint64_t kMostForAWorker = std::uint64_t{512} << 20;
  const std::uint64_t bytes = std::min(duckdb::BufferManager::GetBufferManager(context).GetMaxMemory() / 2,
                                       kMostForAWorker * worker_count());
  auto room = duckdb::TemporaryMemoryManager::Get(context).Register(context);
  room->SetMinimumReservation(bytes);
  room->SetRemainingSizeAndUpdateReservation(context, bytes);
  return room;
}

}  // namespace

WriteSink::WriteSink(duckdb::PhysicalPlan& physical_plan, duckdb::ClientContext& context, Types output,
                     WritePlan plan, duckdb::PhysicalOperator& input)
    : PhysicalOperator(physical_plan, duckdb::PhysicalOperatorType::EXTENSION, std::move(output), 1),
      plan_(std::move(plan)),
      goes_by_batch_(!plan_.is_unordered && plan_.returned.empty() && !plan_.is_sync &&
                     !plan_.actions[0].match && duckdb::PhysicalPlanGenerator::UseBatchIndex(context, input)),
      room_(room_for_writing(context)) {
  children.push_back(input);
}

duckdb::unique_ptr<duckdb::GlobalSinkState> WriteSink::GetGlobalSinkState(
    duckdb::ClientContext& context) const {
  auto state = duckdb::make_uniq<WriteState>();
  state->room = room_ ? std::move(room_) : room_for_writing(context);
  if (!plan_.returned.empty())
    state->returned = duckdb::make_uniq<duckdb::ColumnDataCollection>(context, types);
  called_by_duckdb(
      [&] { state->writer.emplace(context, transaction_of(context), plan_, state->returned.get()); });
  return state;
}

duckdb::unique_ptr<duckdb::LocalSinkState> WriteSink::GetLocalSinkState(
    duckdb::ExecutionContext& /*context*/) const {
  return duckdb::make_uniq<LaneState>();
}

duckdb::SinkResultType WriteSink::Sink(duckdb::ExecutionContext& /*context*/, DataChunk& rows,
                                       duckdb::OperatorSinkInput& input) const {
  auto& state = input.global_state.Cast<WriteState>();
  auto& own = input.local_state.Cast<LaneState>();
  called_by_duckdb([&] {
    std::unique_lock lock(state.mutex);
    if (!own.lane) {
      own.lane = std::make_unique<Writer::Lane>(state.writer.value());
      if (ParallelSink() && !state.returned) own.pass();
    }
    if (!state.returned) lock.unlock();
    own.lane->write(rows);
  });
  return duckdb::SinkResultType::NEED_MORE_INPUT;
}

duckdb::SinkNextBatchType WriteSink::NextBatch(duckdb::ExecutionContext& /*context*/,
                                               duckdb::OperatorSinkNextBatchInput& input) const {
  if (auto& own = input.local_state.Cast<LaneState>(); own.lane) called_by_duckdb([&] { own.pass(); });
  return duckdb::SinkNextBatchType::READY;
}

duckdb::SinkCombineResultType WriteSink::Combine(duckdb::ExecutionContext& /*context*/,
                                                 duckdb::OperatorSinkCombineInput& input) const {
  auto& own = input.local_state.Cast<LaneState>();
  if (own.lane && ParallelSink()) called_by_duckdb([&] { own.pass(); });
  own.lane.reset();
  return duckdb::SinkCombineResultType::FINISHED;
}

duckdb::SinkFinalizeType WriteSink::Finalize(duckdb::Pipeline& /*pipeline*/, duckdb::Event& /*event*/,
                                             duckdb::ClientContext& /*context*/,
                                             duckdb::OperatorSinkFinalizeInput& input) const {
  auto& state = input.global_state.Cast<WriteState>();
  state.affected = called_by_duckdb([&] { return state.writer->finish(); });
  state.writer.reset();
  if (state.returned) state.returned->InitializeScan(state.returned_so_far);
  return duckdb::SinkFinalizeType::READY;
}

duckdb::SourceResultType WriteSink::GetDataInternal(duckdb::ExecutionContext& /*context*/, DataChunk& rows,
                                                    duckdb::OperatorSourceInput& /*input*/) const {
  auto& state = sink_state->Cast<WriteState>();
  if (state.returned) {
    const bool more = state.returned->Scan(state.returned_so_far, rows);
    return more ? duckdb::SourceResultType::HAVE_MORE_OUTPUT : duckdb::SourceResultType::FINISHED;
  }
  rows.data[0].Append(duckdb::Value::BIGINT(static_cast<std::int64_t>(state.affected)));
  rows.SetChildCardinality(1);
  return duckdb::SourceResultType::FINISHED;
}

}  // namespace deltaic::sql
