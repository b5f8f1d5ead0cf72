#include "database/watermark_reset.hpp"

#include "database/result_builder.hpp"
#include "deltaic/error.hpp"
#include "sql/definitions.hpp"
#include "store/rows/event_time.hpp"
#include "streams/sources/source_state.hpp"
#include "views/continuous.hpp"
#include "views/readers.hpp"
#include "views/views.hpp"

namespace deltaic::database {
namespace {

/// Returns what cannot be taken back.
std::string reset_table(store::Transaction& transaction, const store::Object& table) {
  store::reset_watermark(transaction, table.id);
  const store::Timeline timeline = transaction.get(table.id)->contents.timeline;
  if (table.definition->is_source()) {
    streams::SourceState state = streams::SourceState::of(table);
    for (store::Time& latest : state.latest) {
      if (store::watermark_after(latest, table.kind().timing()) > timeline.watermark)
        latest = timeline.watermark == store::kNoTime ? store::kNoTime
                                                      : timeline.watermark + table.kind().timing().lateness;
    }
    state.save(transaction, table.id);
  }
  if (timeline.latest_expired == store::kNoTime) return "nothing";
  return "the rows that have expired, up to " + store::describe_time(timeline.latest_expired) + ", are gone";
}

bool is_ahead_of_a_stream(const store::Transaction& transaction, const store::Object& table) {
  return table.kind().is<store::ContinuousTable>() &&
         std::ranges::any_of(table.progress.cursors, [&](const store::InputCursor& cursor) {
           return cursor.watermark > transaction.get(cursor.input)->contents.timeline.watermark;
         });
}

/// It takes over after its latest row, as a replacement does. Returns what cannot be taken back.
std::string reset_continuous_table(views::Views& views, store::Transaction& transaction,
                                   const store::Object& table) {
  const auto time = store::time_column(*table.definition);
  const store::Time written = time ? views::after_latest_row(transaction, table, *time) : store::kNoTime;
  transaction.edit_contents(table.id, [&](store::Contents& contents) {
    store::Timeline& timeline = contents.timeline;
    timeline.watermark = timeline.holds_rows ? std::min(timeline.watermark, written) : store::kNoTime;
  });
  transaction.edit_progress(table.id, [&](store::Progress& progress) {
    for (store::InputCursor& cursor : progress.cursors) {
      if (cursor.watermark > transaction.get(cursor.input)->contents.timeline.watermark)
        cursor.watermark = store::kNoTime;
    }
  });
  std::string stays = written == store::kNoTime ? "nothing has been written"
                                                : "its rows up to " + store::describe_time(written - 1) +
                                                      " are final, even if they were written too early";
  bool recounts = table.contents.timeline.holds_rows;
  const store::Transaction::Savepoint lowered = transaction.savepoint();
  try {
    transaction.edit_progress(table.id, [](store::Progress& progress) { progress.fingerprint = 0; });
    views.refresh(transaction, table.id, false);
  } catch (const ConflictError&) {
    // The streams no longer hold the rows that a new state would need.
    transaction.roll_back_to(lowered);
    views.refresh(transaction, table.id, false);
    recounts = false;
  }
  return stays + (recounts ? "; later ones count the rows that were rejected as late"
                           : "; the rows that were rejected as late stay left out");
}

}  // namespace

Result reset_watermark(Connection& connection, const store::Name& table) {
  using duckdb::LogicalType;
  ResultBuilder result(
      connection.context(), {"name", "old_watermark", "watermark", "final"},
      {LogicalType::VARCHAR, LogicalType::TIMESTAMP, LogicalType::TIMESTAMP, LogicalType::VARCHAR});
  connection.run(Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto tell = [&](const store::Object& before, const std::string& stays) {
      const std::array times{before.contents.timeline.watermark,
                             transaction.get(before.id)->contents.timeline.watermark};
      const duckdb::Vector values = store::time_vector(times, LogicalType::TIMESTAMP);
      result.add_row(
          {duckdb::Value(before.name()), values.GetValue(0), values.GetValue(1), duckdb::Value(stays)});
    };
    const store::ObjectPtr stream = sql::require_rows(transaction, table);
    if (stream->category() != store::Category::kTable || !store::time_column(*stream->definition))
      throw QueryError(stream->name() +
                       " is not a table with an event_time, so its watermark cannot be reset");
    tell(*stream, reset_table(transaction, *stream));

    std::vector<store::ObjectId> all;
    for (const auto& [id, object] : transaction.objects()) all.push_back(id);
    for (const store::ObjectId id : views::views_in_order(transaction, all)) {
      if (const store::ObjectPtr reader = transaction.get(id); is_ahead_of_a_stream(transaction, *reader))
        tell(*reader, reset_continuous_table(connection.views(), transaction, *reader));
    }
  });
  return result.finish();
}

}  // namespace deltaic::database
