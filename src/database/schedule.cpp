#include "database/schedule.hpp"

#include "database/violations.hpp"
#include "store/rows/event_time.hpp"
#include "views/irreplaceable.hpp"

namespace deltaic::database {
namespace {

using store::Time;

/// Nothing tells when the next row expires, so a table that has any is looked at this often within its span.
constexpr Time kLooksInExpirySpan = 100;
constexpr Time kLeastBetweenLooks = duckdb::Interval::MICROS_PER_SEC;

bool is_awaited_at(views::Views& views, const store::Transaction& transaction, const store::Object& table,
                   Time watermark);

/// Whether a continuous table's own watermark would then be awaited. Its other streams may follow the clock
/// too.
bool passes_it_on(views::Views& views, const store::Transaction& transaction, const store::Object& table,
                  store::ObjectId stream, Time watermark) {
  if (transaction.readers_of(table.id).empty() && table.kind().timing().expire_after == 0) return false;
  operators::Watermarks streams;
  for (const store::InputCursor& cursor : table.progress.cursors) {
    if (!cursor.watermark) continue;
    const store::Timing timing = transaction.get(cursor.input)->kind().timing();
    const Time by_clock =
        timing.follows_clock ? store::watermark_after(transaction.now(), timing) : store::kNoTime;
    streams[cursor.input] = cursor.input == stream ? watermark : std::max(*cursor.watermark, by_clock);
  }
  return is_awaited_at(views, transaction, table, views.watermark_at(transaction, table, streams));
}

bool is_awaited_at(views::Views& views, const store::Transaction& transaction, const store::Object& table,
                   Time watermark) {
  const Time present = table.contents.timeline.watermark;
  if (watermark <= present) return false;
  if (const Time span = table.kind().timing().expire_after;
      span != 0 && table.contents.rows > 0 &&
      watermark - std::max(kLeastBetweenLooks, span / kLooksInExpirySpan) >= present)
    return true;
  return std::ranges::any_of(transaction.readers_of(table.id), [&](const store::ObjectPtr& reader) {
    const auto cursor = std::ranges::find(reader->progress.cursors, table.id, &store::InputCursor::input);
    // One that is behind already has no use for more.
    if (cursor == reader->progress.cursors.end() || cursor->watermark != present ||
        reader->progress.fingerprint == 0)
      return false;
    return cursor->awaited <= watermark || (reader->kind().is<store::ContinuousTable>() &&
                                            passes_it_on(views, transaction, *reader, table.id, watermark));
  });
}

}  // namespace

bool waits_for_clock(const store::Transaction& transaction) {
  return std::ranges::any_of(transaction.objects(), [](const auto& entry) {
    const store::Object& object = *entry.second;
    return object.progress.due || object.kind().timing().follows_clock ||
           object.kind().refreshing().every != 0;
  });
}

bool is_resting(const store::Transaction& transaction, const store::Object& view) {
  const Time every = view.kind().refreshing().every;
  const Time last = view.progress.refreshed_at;
  if (every == 0 || last > transaction.now() || last <= transaction.now() - every) return false;
  // Rows that only pass through must be taken as they come, and a strict test must see all that it lets
  // through.
  const auto is_strict = [&](store::ObjectId id) { return is_strict_test(*transaction.get(id)); };
  return views::can_be_rebuilt(transaction, view) &&
         std::ranges::none_of(transaction.savepoint()->objects.downstream_of({view.id}), is_strict);
}

bool is_woken(const store::Transaction& transaction, const store::Object& view) {
  return (view.progress.due || view.kind().refreshing().every != 0) && transaction.is_due(view) &&
         !is_resting(transaction, view);
}

bool is_watermark_awaited(views::Views& views, const store::Transaction& transaction,
                          const store::Object& table, Time now) {
  return is_awaited_at(views, transaction, table, store::watermark_after(now, table.kind().timing()));
}

}  // namespace deltaic::database
