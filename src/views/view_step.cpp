#include "views/view_step.hpp"

#include <chrono>
#include "store/rows/row_index.hpp"
#include "views/refresh_costs.hpp"

namespace deltaic::views {
namespace {

using Mode = store::TableWriter::Mode;
using Clock = std::chrono::steady_clock;

Mode mode_for(const store::Object& view, const ViewProgram& program, Start start) {
  Mode mode = program.is_append_only ? Mode::kInsert : Mode::kChange;
  if (start != Start::kState) mode = view.contents.rows == 0 ? Mode::kInsert : Mode::kReplace;
  const bool checks_key = view.kind().is_append_only() && view.definition->has_reliable_key();
  return checks_key && mode == Mode::kInsert ? Mode::kChange : mode;
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

ViewStep::ViewStep(ViewRunner& runner, store::Transaction& transaction, store::ObjectId view,
                   const ViewProgram& program, Start start, operators::SharedReads* reads)
    : transaction_(transaction),
      before_(transaction.get(view)),
      program_(program),
      start_(start),
      conflicts_(runner.session().context(), transaction, view) {
  if (before_->definition->is_split == transaction.member().shard.has_value()) {
    writer_.emplace(transaction, view, mode_for(*before_, program, start),
                    !program.is_append_only && !before_->kind().is_append_only());
  }
  if (before_->kind().is_append_only())
    writer_.value().divert_conflicts([this](Worker, const Batch& batch) { conflicts_.add(batch); });
  for (const store::SharedIndex& index : program.probed) store::share_index(transaction, index);
  if (const store::ObjectId input = program_.enriched_input; input != 0) {
    const auto& cursors = before_->progress.cursors;
    const auto cursor = std::ranges::find(cursors, input, &store::InputCursor::input);
    const bool goes_on = start_ != Start::kFirstRows && cursor != cursors.end();
    streams_.parts[input] = {goes_on ? cursor->position.next_row_id : 0,
                             transaction_.get(input)->contents.position.next_row_id};
  }
  const Occasion occasion{before_->progress, start_ == Start::kState, transaction_.now(),
                          before_->kind().refreshing().every != 0};
  run_.emplace(runner, transaction, program, occasion, &streams_, reads);
}

void ViewStep::run() {
  const auto began = Clock::now();
  next_ =
      run_.value().finish([&](Worker worker, const Batch& batch) { writer_.value().apply(worker, batch); });
  seconds_ += seconds_since(began);
}

RefreshReport ViewStep::finish() {
  const auto began = Clock::now();
  std::uint64_t changed =
      transaction_.get(before_->id)->contents.position.changed_rows - before_->contents.position.changed_rows;
  if (writer_) {
    const store::WriteCounts counts = writer_->finish();
    changed = counts.inserted + counts.deleted;
  }
  conflicts_.finish();
  next_.costs =
      costs_after(transaction_, *before_, program_, start_ != Start::kState, seconds_ + seconds_since(began));
  transaction_.edit_progress(before_->id, [&](store::Progress& stored) { stored = std::move(next_); });

  const std::vector<std::string>& recomputed = run_.value().step().recomputed;
  RefreshReport report{.strategy = recomputed.empty() ? Strategy::kIncremental : Strategy::kPartial,
                       .rows_out = changed};
  for (const std::string& reason : recomputed) add_reason(report.reason, reason);
  return report;
}

}  // namespace deltaic::views
