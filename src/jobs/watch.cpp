#include "jobs/watch.hpp"

#include "database/endpoints.hpp"
#include "store/rows/event_time.hpp"
#include "streams/sources/pace.hpp"

namespace deltaic::jobs {
namespace {

constexpr std::chrono::seconds kBetweenTellings{5};
/// A watermark that stands still for this long is worth a word.
constexpr std::chrono::seconds kStall{3};

}  // namespace

void Watch::look(const store::Transaction& transaction, bool is_last) {
  if (is_last || Clock::now() >= next_telling_) {
    connection_.tell_of_odd_rows();
    next_telling_ = Clock::now() + kBetweenTellings;
  }
  for (const store::ObjectId id : transaction.objects().members(store::Objects::Group::kSources)) {
    if (const store::ObjectPtr object = transaction.get(id); store::time_column(*object->definition))
      tell_of_waiting(transaction, *object, is_last);
  }
}

void Watch::tell_of_waiting(const store::Transaction& transaction, const store::Object& source,
                            bool is_last) {
  const store::Time watermark = source.contents.timeline.watermark;
  Stall& stall = stalls_[source.id];
  if (stall.watermark != watermark) stall = {watermark};
  if (watermark == store::kEndOfTime || (!is_last && Clock::now() - stall.since < kStall)) return;
  const streams::SourceReader& reader = connection_.endpoints().source(source);
  if (reader.settings().idle_timeout && !is_last) return;
  const auto is_ahead = [&](const store::ObjectPtr& other) {
    return other->contents.timeline.watermark > watermark;
  };
  const std::optional<std::size_t> partition = reader.quiet_partition(source);
  if (!partition && std::ranges::none_of(streams::streams_joined_with(transaction, source.id), is_ahead))
    return;
  connection_.warn(
      (watermark == store::kNoTime ? "all rows" : "rows from " + store::describe_time(watermark) + " on") +
      " are waiting for " + source.name() + (partition ? " partition " + std::to_string(*partition) : "") +
      ", which is quiet; idle_timeout lets them go on without it");
}

}  // namespace deltaic::jobs
