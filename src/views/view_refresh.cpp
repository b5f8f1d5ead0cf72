// Bringing a view up to date: by its changes, or by a rebuild.
#include <cmath>

#include "store/rows/table_writer.hpp"
#include "views/chain_views.hpp"
#include "views/continuous.hpp"
#include "views/irreplaceable.hpp"
#include "views/view_columns.hpp"
#include "views/view_conflicts.hpp"
#include "views/view_widening.hpp"
#include "views/views.hpp"

namespace deltaic::views {
namespace {

using store::ObjectId;
using store::Transaction;
using Mode = store::TableWriter::Mode;

/// Joins are ordered again when an input has this many rows, and this many times what it had.
constexpr std::uint64_t kLargeInputRows = 100'000;
constexpr std::uint64_t kGrowthToReplan = 10;

/// Only a new query may change which inputs are streams, since rows would be lost between the two.
void check_streams(const store::Object& table, const plan::Continuity& continuity) {
  std::set<ObjectId> followed;
  for (const store::InputCursor& cursor : table.progress.cursors) {
    if (cursor.watermark) followed.insert(cursor.input);
  }
  if (followed != continuity.streams) throw ConflictError("it would no longer follow the same streams");
}

bool has_outgrown_plan(const Transaction& transaction, const ViewNotes& notes) {
  return notes.join_order.size() > 2 && std::ranges::any_of(notes.inputs, [&](const auto& input) {
           const store::ObjectPtr object = transaction.find(input.first);
           return object &&
                  object->contents.rows >= std::max(kLargeInputRows, kGrowthToReplan * input.second.rows);
         });
}

/// Why the pending changes cannot or should not be applied one by one; nothing if they can.
std::optional<std::string> why_rebuild(const Transaction& transaction, const store::Object& view,
                                       const ViewProgram& program) {
  if (!program.keeps_state) return program.explanation.reasons;
  if (!program.fits(view.progress.fingerprint)) return "its plan has changed";
  const store::Kind& kind = view.definition->kind;
  for (const auto& [id, since, watermark] : view.progress.cursors) {
    const double p =
        kind.refreshing().input_p.contains(id) ? kind.refreshing().input_p.at(id) : kind.refreshing().p;
    const store::ObjectPtr input = transaction.get(id);
    if (id == program.enriched_input || (program.continuity && program.continuity->streams.contains(id)))
      continue;
    if (!input->has_history_since(since)) return "the changes of " + input->name() + " are no longer kept";
    if (input->kind().is_append_only() && !input->has_only_grown_since(since))
      return "rows left " + input->name() + " before it became append-only";
    // An update is a delete and an insert, and counts once.
    const store::Position& now = input->contents.position;
    const auto inserted = static_cast<double>(now.next_row_id - since.next_row_id);
    const double deleted = static_cast<double>(now.changed_rows - since.changed_rows) - inserted;
    const double rows = static_cast<double>(input->contents.rows) + std::max(0.0, deleted - inserted);
    if (p < 1 && std::max(inserted, deleted) > p * rows && !passing_input(transaction, program.inputs)) {
      return "more than " + std::to_string(std::lround(100 * p)) + "% of " + input->name() + " changed";
    }
  }
  return std::nullopt;
}

std::uint64_t pending_rows(const Transaction& transaction, const store::Object& view) {
  std::uint64_t rows = 0;
  for (const auto& [input, since, watermark] : view.progress.cursors) {
    rows += transaction.get(input)->contents.position.changed_rows - since.changed_rows;
  }
  return rows;
}

}  // namespace

void Views::refuse_rebuild_without_rows(const Transaction& transaction, const store::Object& view,
                                        const ViewProgram& program, const std::string& why) {
  if (program.continuity) return;
  std::optional<std::string> obstacle;
  if (!view.kind().is_append_only()) obstacle = why_irreplaceable(transaction, view);
  if (const store::ObjectPtr input = passing_input(transaction, program.inputs);
      input && input->contents.timeline.has_dropped_rows)
    obstacle = input->name() + " did not keep its rows";
  if (obstacle)
    throw ConflictError(view.name() + " would have to be rebuilt, as " + why + ", but " + *obstacle + "; " +
                        how_to_drop(view));
}

RefreshReport Views::advance(Transaction& transaction, ObjectId view, const ViewProgram& program,
                             Start start) {
  const store::ObjectPtr before = transaction.get(view);
  const store::Progress* progress = start == Start::kState ? &before->progress : nullptr;
  if (program.continuity) return advance_continuous(runner_, transaction, view, program, progress == nullptr);
  Mode mode = program.is_append_only ? Mode::kInsert : Mode::kChange;
  if (progress == nullptr) mode = before->contents.rows == 0 ? Mode::kInsert : Mode::kReplace;
  const store::Kind kind = before->definition->kind;
  if (kind.is_append_only() && mode == Mode::kInsert && before->definition->has_reliable_key())
    mode = Mode::kChange;
  store::TableWriter writer(transaction, view, mode, !program.is_append_only && !kind.is_append_only());
  ViewConflicts conflicts(user_context(), transaction, view);
  if (kind.is_append_only())
    writer.divert_conflicts([&](Worker, const Batch& batch) { conflicts.add(batch); });
  std::vector<std::string> recomputed;
  const Consumer write = [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); };
  operators::Streams streams;
  if (const ObjectId input = program.enriched_input; input != 0) {
    const auto& cursors = before->progress.cursors;
    const auto cursor = std::ranges::find(cursors, input, &store::InputCursor::input);
    const bool goes_on = start != Start::kFirstRows && cursor != cursors.end();
    streams.parts[input] = {goes_on ? cursor->position.next_row_id : 0,
                            transaction.get(input)->contents.position.next_row_id};
  }
  store::Progress next = runner_.run(transaction, program, progress, write, recomputed, &streams);
  const store::WriteCounts counts = writer.finish();
  conflicts.finish();
  transaction.edit_progress(view, [&](store::Progress& stored) { stored = std::move(next); });

  RefreshReport report{.strategy = recomputed.empty() ? Strategy::kIncremental : Strategy::kPartial,
                       .rows_out = counts.inserted + counts.deleted};
  for (const std::string& reason : recomputed) report.reason += (report.reason.empty() ? "" : "; ") + reason;
  return report;
}

RefreshReport Views::refresh(Transaction& transaction, ObjectId id, bool full) {
  store::ObjectPtr view = transaction.get(id);
  if (full && view->kind().is_append_only()) throw QueryError("it is insert-only, so it is never rebuilt");
  if (waits_for_save(user_context(), transaction, *view))
    return {.reason = "only saving its chain brings it up to date"};
  const bool invalidated = view->progress.fingerprint == 0;
  const std::uint64_t pending = invalidated ? 0 : pending_rows(transaction, *view);
  const auto has_moved = [&](const store::InputCursor& cursor) {
    return transaction.get(cursor.input)->has_moved_since(cursor);
  };
  if (!full && !invalidated && std::ranges::none_of(view->progress.cursors, has_moved) &&
      !view->progress.always_stale) {
    if (!view->progress.error.empty())
      transaction.edit_progress(id, [](store::Progress& progress) { progress.error.clear(); });
    return {};
  }
  const auto has_outgrown = [&](const ViewProgram& program) {
    return has_outgrown_plan(transaction, program.notes) && !passing_input(transaction, program.inputs);
  };
  if (invalidated || (view->kind().refreshing().p < 1 && has_outgrown(*program_of(transaction, *view)))) {
    replan(transaction, *view, !invalidated);
    view = transaction.get(id);
  }

  const auto program = program_to_run(transaction, *view);
  if (!program->can_run_here())
    return {.reason = "it calls a function that only the program which defined it has"};
  if (view->definition->implied_key != key_for(*view->definition, *program)) adopt(transaction, id, program);
  if (program->continuity) check_streams(*view, *program->continuity);
  const auto rebuild = full ? "FULL was asked for" : why_rebuild(transaction, *view, *program);
  if (rebuild) refuse_rebuild_without_rows(transaction, *view, *program, *rebuild);
  RefreshReport report = advance(transaction, id, *program, rebuild ? Start::kNothing : Start::kState);
  report.rows_in = pending;
  if (rebuild) {
    report.strategy = Strategy::kFull;
    report.reason = *rebuild;
    report.rows_in = 0;
    for (const ObjectId input : program->inputs) report.rows_in += transaction.get(input)->contents.rows;
  }
  return report;
}

void Views::replan(Transaction& transaction, ObjectId id) {
  const store::ObjectPtr view = transaction.get(id);
  if (view->progress.fingerprint == 0) replan(transaction, *view, false);
}

void Views::keep_state(Transaction& transaction, ObjectId id, std::uint64_t fingerprint) {
  const store::ObjectPtr view = transaction.get(id);
  const auto program = program_of(transaction, *view);
  const auto has_input = [&](const store::InputCursor& cursor) {
    return std::ranges::count(program->inputs, cursor.input) > 0;
  };
  if (!program->fits(fingerprint) || columns_of(*program, *view) != view->definition->columns ||
      !std::ranges::all_of(view->progress.cursors, has_input))
    return refuse_rebuild_without_rows(transaction, *view, *program, "something that it reads has changed");
  transaction.edit_progress(id, [&](store::Progress& progress) { progress.fingerprint = fingerprint; });
  if (const auto why = why_rebuild(transaction, *transaction.get(id), *program))
    refuse_rebuild_without_rows(transaction, *view, *program, *why);
}

void Views::widen_state(Transaction& transaction, ObjectId id, const store::Snapshot& before) {
  const store::ObjectPtr view = transaction.get(id);
  if (view->progress.fingerprint == 0 && before.objects.contains(id) && has_outlived_rows(transaction, *view))
    widen_view(runner_, transaction, id, before);
}

}  // namespace deltaic::views
