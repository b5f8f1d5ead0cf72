#include "streams/sinks/change_check.hpp"

#include "deltaic/error.hpp"
#include "plan/continuity.hpp"
#include "streams/sinks/sinks.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"
#include "views/views.hpp"

namespace deltaic::streams {
namespace {

/// Whether the changes since `before` can give a continuous table another plan, or take its state away.
bool is_unsettled(const store::Transaction& transaction, const store::Object& table,
                  const store::Snapshot& before) {
  const auto old = before.objects.find(table.id);
  if (!old || !table.progress.error.empty()) return false;
  if (table.progress.fingerprint == 0 && old->progress.fingerprint != 0) return true;
  return std::ranges::any_of(table.definition->dependencies, [&](store::ObjectId id) {
    if (!before.objects.contains(id)) return table.progress.fingerprint == 0;
    const store::Kind& was = before.objects.find(id)->definition->kind;
    const store::ObjectPtr input = transaction.get(id);
    return was.is_append_only() != input->kind().is_append_only() ||
           was.timing().event_time != input->kind().timing().event_time;
  });
}

/// A continuous table is never rebuilt, so a change after which it could not go on is refused. A trial
/// refresh finds out.
void check_continuous_tables(views::Views& views, store::Transaction& transaction,
                             const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  for (const store::ObjectId id : views::affected_since(transaction, before)) {
    const store::ObjectPtr table = transaction.get(id);
    if (!table->kind().is<store::ContinuousTable>() || !is_unsettled(transaction, *table, before)) continue;
    std::optional<std::string> obstacle;
    transaction.edit_progress(id, [](store::Progress& progress) { progress.always_stale = true; });
    try {
      views.refresh(transaction, id, false);
    } catch (const ConflictError& error) {
      obstacle = error.what();
    } catch (const plan::NotContinuous& error) {
      obstacle = error.what();
    } catch (const QueryError&) {  // NOLINT(bugprone-empty-catch): the next refresh reports a failing row.
    }
    transaction.roll_back_to(after);
    if (obstacle)
      throw ConflictError("this change would break the continuous table " + table->name() + ": " + *obstacle);
  }
}

/// A view over rows that were not kept goes on with the state that it has, or not at all.
void check_views_without_rows(views::Views& views, store::Transaction& transaction,
                              const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  const auto is_redefined = [&](store::ObjectId id) {
    return !before.objects.contains(id) ||
           before.objects.find(id)->definition != after->objects.find(id)->definition;
  };
  for (const store::ObjectId id : views::affected_since(transaction, before)) {
    const store::ObjectPtr view = after->objects.find(id);
    if (view->category() != store::Category::kMaterializedView || !before.objects.contains(id)) continue;
    const std::uint64_t old = before.objects.find(id)->progress.fingerprint;
    const std::vector<store::ObjectId>& inputs = view->definition->dependencies;
    if (old == 0 || view->kind().is<store::ContinuousTable>() ||
        (view->progress.fingerprint != 0 && std::ranges::none_of(inputs, is_redefined)))
      continue;
    if (const store::ObjectPtr input = views::passing_input(transaction, inputs);
        input && input->contents.timeline.has_dropped_rows)
      views.keep_state(transaction, id, view->progress.fingerprint != 0 ? view->progress.fingerprint : old);
  }
}

}  // namespace

void widen_views(views::Views& views, store::Transaction& transaction, const store::Snapshot& before) {
  const std::set<store::ObjectId> affected = views::affected_since(transaction, before);
  const std::vector<store::ObjectId> all(affected.begin(), affected.end());
  // A view whose own columns widen takes the plan from its readers in turn.
  for (const store::ObjectId id : views::views_in_order(transaction, all))
    views.widen_state(transaction, id, before);
}

void check_change(Host& host, store::Transaction& transaction, const store::Snapshot& before) {
  host.views().check_lost_columns(transaction, before);
  views::check_readers(host.session(), transaction, before);
  widen_views(host.views(), transaction, before);
  check_views_without_rows(host.views(), transaction, before);
  check_sinks(host, transaction, before);
  check_continuous_tables(host.views(), transaction, before);
}

}  // namespace deltaic::streams
