#include "engine/streams/watch.hpp"

#include "engine/streams/connections.hpp"
#include "engine/streams/pace.hpp"
#include "sql/rejects.hpp"
#include "store/event_time.hpp"
#include "store/scan.hpp"

namespace deltaic::engine {
namespace {

constexpr std::chrono::seconds kBetweenTellings{5};
/// A watermark that stands still for this long is worth a word.
constexpr std::chrono::seconds kStall{3};

}  // namespace

Watch::Watch(Session& session) : session_(session) {
  session.run(Session::Intent::kMayWrite, [&](const store::Transaction& transaction) {
    for (const auto& [id, object] : transaction.objects()) {
      if (const store::ObjectPtr rejects = sql::find_rejects_table(transaction, id))
        rejects_told_[id] = rejects->contents.rows;
    }
  });
}

void Watch::look(const store::Transaction& transaction, bool is_last) {
  const bool may_tell = is_last || Clock::now() >= next_telling_;
  for (const auto& [id, object] : transaction.objects()) {
    if (may_tell && store::has_rows(object->kind())) tell_of_rejects(transaction, *object);
    if (object->definition->is_source() && store::time_column(*object->definition))
      tell_of_waiting(transaction, *object, is_last);
  }
}

void Watch::tell_of_rejects(const store::Transaction& transaction, const store::Object& object) {
  const store::ObjectPtr rejects = sql::find_rejects_table(transaction, object.id);
  if (!rejects || rejects->contents.rows <= rejects_told_[object.id]) return;
  std::string last;
  store::Scan scan(transaction.storage(), *rejects, std::array<std::size_t, 2>{0, 1});
  scan.add_current_rows({.first = rejects->contents.position.next_row_id - 1});
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    const duckdb::Value position = rows.GetValue(1, 0);
    last = (position.IsNull() ? "" : position.ToString() + ": ") + rows.GetValue(0, 0).ToString();
  });
  const std::uint64_t count =
      rejects->contents.rows - std::exchange(rejects_told_[object.id], rejects->contents.rows);
  session_.warn(std::to_string(count) + (count == 1 ? " row was" : " rows were") +
                " left out, and went to rejects('" + object.name() + "'); the last is " + last);
  next_telling_ = Clock::now() + kBetweenTellings;
}

void Watch::tell_of_waiting(const store::Transaction& transaction, const store::Object& source,
                            bool is_last) {
  const store::Time watermark = source.contents.timeline.watermark;
  Stall& stall = stalls_[source.id];
  if (stall.watermark != watermark) stall = {watermark};
  if (watermark == store::kEndOfTime || (!is_last && Clock::now() - stall.since < kStall)) return;
  const SourceReader& reader = session_.connections().source(source);
  if (reader.settings().idle_timeout && !is_last) return;
  const auto is_ahead = [&](const store::ObjectPtr& other) {
    return other->contents.timeline.watermark > watermark;
  };
  const std::optional<std::size_t> partition = reader.quiet_partition(source);
  if (!partition && std::ranges::none_of(streams_joined_with(transaction, source.id), is_ahead)) return;
  session_.warn(
      (watermark == store::kNoTime ? "all rows" : "rows from " + store::describe_time(watermark) + " on") +
      " are waiting for " + source.name() + (partition ? " partition " + std::to_string(*partition) : "") +
      ", which is quiet; idle_timeout lets them go on without it");
}

}  // namespace deltaic::engine
