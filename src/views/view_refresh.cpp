// Bringing a view up to date: by its changes, or by a rebuild.
#include <cmath>

#include "operators/frontier.hpp"
#include "operators/shared_reads.hpp"
#include "views/chain_views.hpp"
#include "views/continuous.hpp"
#include "views/cut_views.hpp"
#include "views/irreplaceable.hpp"
#include "views/refresh_costs.hpp"
#include "views/view_columns.hpp"
#include "views/view_widening.hpp"
#include "views/views.hpp"

namespace deltaic::views {
namespace {

using store::ObjectId;
using store::Transaction;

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

/// Whether to choose its joins again, which may mean a rebuild.
bool has_outgrown_plan(const Transaction& transaction, const store::Object& view,
                       const ViewProgram& program) {
  if (program.notes.choices.join_order.size() <= 2 && !program.has_delta_join()) return false;
  const auto has_grown = [&](const auto& input) {
    const store::ObjectPtr object = transaction.find(input.first);
    return object && object->contents.rows >= std::max(kLargeInputRows, kGrowthToReplan * input.second.rows);
  };
  return (!program.fits(view.progress.fingerprint) && program.has_delta_join()) ||
         (view.kind().refreshing().p != 1 && std::ranges::any_of(program.notes.inputs, has_grown) &&
          !passing_input(transaction, program.inputs));
}

/// Why the pending changes cannot or should not be applied one by one; nothing if they can.
std::optional<std::string> why_rebuild(const Transaction& transaction, const store::Object& view,
                                       const ViewProgram& program) {
  if (!program.keeps_state) return program.explanation.reasons;
  if (!program.fits(view.progress.fingerprint)) return "its plan has changed";
  const store::Kind& kind = view.definition->kind;
  for (const auto& [id, since, watermark, awaited] : view.progress.cursors) {
    const auto chosen =
        kind.refreshing().input_p.contains(id) ? kind.refreshing().input_p.at(id) : kind.refreshing().p;
    const store::ObjectPtr input = transaction.get(id);
    if (id == program.enriched_input || (program.continuity && program.continuity->streams.contains(id)))
      continue;
    if (!input->has_history_since(since)) return "the changes of " + input->name() + " are no longer kept";
    if (input->kind().is_append_only() && !input->has_only_grown_since(since))
      return "rows left " + input->name() + " before it became append-only";
    const double share = changed_share(*input, since);
    const double p = chosen ? *chosen : break_even(transaction, view, program);
    if (p < 1 && share > p && !passing_input(transaction, program.inputs)) {
      return "more than " + std::to_string(std::lround(100 * p)) + "% of " + input->name() + " changed";
    }
  }
  return std::nullopt;
}

std::uint64_t pending_rows(const Transaction& transaction, const store::Object& view) {
  std::uint64_t rows = 0;
  for (const auto& [input, since, watermark, awaited] : view.progress.cursors) {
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
  if (program.continuity)
    return advance_continuous(runner_, transaction, view, program, start != Start::kState);
  if (const auto ahead = ahead_.extract(view);
      ahead && ahead.mapped().program.get() == &program && start == Start::kState) {
    RefreshReport report = ahead.mapped().step->finish();
    report.seconds = ahead.mapped().step->seconds();
    return report;
  }
  if (transaction.member().is_head() && start != Start::kState) {
    const auto before = transaction.get(view)->definition;
    place_rows(transaction, view, program);
    if (Cached& cached = programs_[view]; cached.definition == before)
      cached.definition = transaction.get(view)->definition;
  }
  ViewStep step(runner_, transaction, view, program, start);
  if (program.cut) shards_of(transaction).run_rounds(transaction, {&step});
  step.run();
  return step.finish();
}

Views::ProgramPtr Views::program_to_run_ahead(const Transaction& transaction, const store::Object& view) {
  if (!view.kind().is<store::View>() || view.progress.fingerprint == 0 || view.progress.always_stale ||
      pending_rows(transaction, view) == 0 || waits_for_save(user_context(), transaction, view))
    return nullptr;
  const ProgramPtr program = program_of(transaction, view);
  const bool can = !program->uses_duckdb && program->callbacks.empty() && program->functions.empty() &&
                   is_adopted(*view.definition, *program) &&
                   !has_outgrown_plan(transaction, view, *program) &&
                   !why_rebuild(transaction, view, *program);
  if (!can || !transaction.member().is_head()) return can ? program : nullptr;
  // Once the shards have stored their part, the head's must not fail.
  const auto is_split = [&](ObjectId input) { return transaction.get(input)->definition->is_split; };
  return (program->cut ? view.definition->indexes.empty() && view.definition->primary_key.empty()
                       : std::ranges::none_of(program->inputs, is_split))
             ? program
             : nullptr;
}

void Views::refresh_together(Transaction& transaction, std::span<const ObjectId> views,
                             const std::function<void(ObjectId)>& each) try {
  // Whatever fails here fails again in `refresh`, whose caller knows what to do about it.
  const auto succeeds = [](const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  std::vector<std::pair<ObjectId, ViewStep*>> steps;
  std::vector<ViewStep*> cut;
  std::optional<operators::SharedReads> reads(transaction);
  for (const ObjectId id : views) {
    succeeds([&] {
      const ProgramPtr program = program_to_run_ahead(transaction, *transaction.get(id));
      if (!program) return;
      auto step = std::make_unique<ViewStep>(runner_, transaction, id, *program, Start::kState, &*reads);
      program->cut ? cut.push_back(step.get()) : void(steps.emplace_back(id, step.get()));
      ahead_[id] = {program, std::move(step)};
    });
  }
  // A long one that started last would leave the other cores idle.
  std::ranges::stable_sort(steps, std::greater(),
                           [&](const auto& step) { return programs_[step.first].seconds; });
  if (!steps.empty()) {
    const ReadingScope reading(runner_.connection());
    parallel_for(steps.size(), true, [&](Worker, std::size_t i) {
      if (!succeeds([&] { steps[i].second->run(); })) steps[i].second = nullptr;
    });
  }
  // These share their rounds, and so go ahead all together or not at all.
  const Transaction::Savepoint before = transaction.savepoint();
  const bool have_run = cut.empty() || succeeds([&] {
                          shards_of(transaction).run_rounds(transaction, cut);
                          std::ranges::for_each(cut, &ViewStep::run);
                        });
  if (!have_run) transaction.roll_back_to(before);
  for (ViewStep* step : cut) steps.emplace_back(step->view(), have_run ? step : nullptr);
  reads.reset();
  for (const auto& [id, step] : steps) {
    if (step == nullptr) ahead_.erase(id);
    if (step != nullptr) programs_[id].seconds = step->seconds();
  }
  std::ranges::for_each(views, each);
  for (const auto& [id, step] : steps) {
    const store::ObjectPtr view = transaction.get(id);
    if (step != nullptr && !view->contents.shares.empty() &&
        (ahead_.contains(id) || !view->progress.error.empty()))
      throw StoreError("the head could not store its part of " + view->name() + ": " + view->progress.error);
  }
  ahead_.clear();
} catch (...) {
  ahead_.clear();
  throw;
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
      !view->progress.always_stale && !view->progress.due) {
    if (!view->progress.error.empty())
      transaction.edit_progress(id, [](store::Progress& progress) { progress.error.clear(); });
    return {};
  }
  const bool is_new = invalidated || has_other_functions(transaction, *view);
  if (is_new || has_outgrown_plan(transaction, *view, *program_of(transaction, *view)) ||
      would_move_its_rows(transaction, *view, *program_of(transaction, *view))) {
    replan(transaction, *view, !is_new);
    view = transaction.get(id);
  }

  const auto program = program_to_run(transaction, *view);
  if (!program->can_run_here())
    return {.reason = "it calls a function that only the program which defined it has"};
  if (!is_adopted(*view->definition, *program)) adopt(transaction, id, program);
  if (program->continuity) check_streams(*view, *program->continuity);
  auto rebuild = full ? "FULL was asked for" : why_rebuild(transaction, *view, *program);
  if (rebuild) refuse_rebuild_without_rows(transaction, *view, *program, *rebuild);
  RefreshReport report;
  try {
    if (!rebuild) report = advance(transaction, id, *program, Start::kState);
  } catch (const QueryError& error) {
    // Each chain of a delta join meets the rows in its own order, and a recursion one level at a time. So an
    // expression can fail on a row that is going, and that no earlier step had met. Only a build tells
    // whether the query itself fails.
    if (!program->may_fail_in_passing) throw;
    rebuild = std::string("its change could not be applied: ") + error.what();
  }
  if (rebuild) report = advance(transaction, id, *program, Start::kNothing);
  report.rows_in = pending;
  if (rebuild) {
    report.strategy = Strategy::kFull;
    report.reason = *rebuild;
    report.rows_in = 0;
    for (const ObjectId input : program->inputs) report.rows_in += transaction.get(input)->contents.rows;
  }
  return report;
}

bool Views::has_other_functions(const Transaction& transaction, const store::Object& view) {
  if (view.progress.results.empty()) return false;
  const ProgramPtr program = program_of(transaction, view);
  return program->can_run_here() && !program->fits(view.progress.fingerprint);
}

bool Views::lacks_function(const Transaction& transaction, const store::Object& view) {
  return !program_of(transaction, view)->can_run_here();
}

void Views::notice_functions(Transaction& transaction, bool identifies) {
  for (sql::UserFunctionPtr function : sql::all_functions(user_context())) {
    const std::string note = sql::function_note(function->name);
    const std::string known = transaction.note(note);
    if (identifies && !known.empty()) function = sql::identify_again(user_context(), function);
    if (known.empty() || known == function->signature()) continue;
    transaction.set_note(note, function->signature());
    // The fingerprints tell which of them call it, and stay right if the old code comes back.
    for (const auto& [id, view] : transaction.objects()) {
      if (!view->progress.results.empty())
        transaction.edit_progress(id, [](store::Progress& progress) { progress.always_stale = true; });
    }
  }
}

store::Time Views::watermark_at(const Transaction& transaction, const store::Object& table,
                                const operators::Watermarks& streams) {
  const ProgramPtr program = program_of(transaction, table);
  const ReadingScope reading(runner_.connection());
  return operators::final_below(*runner_.connection().context, program->continuity.value().frontier, streams);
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
