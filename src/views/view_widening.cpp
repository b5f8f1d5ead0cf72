#include "views/view_widening.hpp"

#include "operators/state_conversion.hpp"
#include "plan/continuity.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::views {
namespace {

bool has_retyped_input(const store::Transaction& transaction, const store::Object& view,
                       const store::Snapshot& before) {
  return std::ranges::any_of(view.definition->dependencies, [&](store::ObjectId id) {
    const auto old = before.objects.find(id);
    return old && old->definition->types() != transaction.get(id)->definition->types();
  });
}

/// An input whose rows were replaced gives no changes to go on with.
bool can_read_on(const store::Transaction& transaction, const store::Object& view,
                 const ViewProgram& program) {
  return std::ranges::all_of(view.progress.cursors, [&](const store::InputCursor& cursor) {
    const bool is_stream = program.continuity && program.continuity->streams.contains(cursor.input);
    return std::ranges::count(program.inputs, cursor.input) > 0 &&
           (is_stream || transaction.get(cursor.input)->has_history_since(cursor.position));
  });
}

}  // namespace

bool has_outlived_rows(const store::Transaction& transaction, const store::Object& view) {
  return std::ranges::any_of(view.definition->dependencies, [&](store::ObjectId id) {
    const store::Timeline& timeline = transaction.get(id)->contents.timeline;
    return timeline.has_dropped_rows ||
           (view.kind().is<store::ContinuousTable>() && timeline.latest_expired != store::kNoTime);
  });
}

void widen_view(ViewRunner& runner, store::Transaction& transaction, store::ObjectId id,
                const store::Snapshot& before) try {
  const store::ObjectPtr view = transaction.get(id);
  const store::Definition& definition = *view->definition;
  if (!has_retyped_input(transaction, *view, before)) return;
  const auto compile = [&] {
    return runner.compile(transaction, definition.sql, ViewNotes::decode(definition.plan_notes),
                          definition.kind, &before);
  };
  const ViewProgram old = [&] {
    const EarlierScope earlier(transaction, before);
    return compile();
  }();
  const ViewProgram next = compile();
  if (!old.fits(before.objects.find(id)->progress.fingerprint) || !next.keeps_state ||
      next.columns.size() != definition.columns.size() || !can_read_on(transaction, *view, next))
    return;

  std::vector<store::Column> columns = definition.columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i].type = next.columns[i].type;
    if (!store::values_fit(transaction, *view, i, columns[i].type)) return;
  }
  auto state = next.state_format->convert(*old.state_format, view->progress.indexes, transaction);
  if (!state) return;
  transaction.set_columns(id, std::move(columns), true);
  transaction.edit_progress(id, [&](store::Progress& progress) {
    progress.indexes = std::move(*state);
    progress.fingerprint = next.fingerprint;
  });
} catch (
    const plan::NotContinuous&) {  // NOLINT(bugprone-empty-catch): the check of its next plan reports it.
}

}  // namespace deltaic::views
