// The part of a refresh that goes by the clock.

#include "connectors/files/listing.hpp"
#include "database/endpoints.hpp"
#include "database/refresh.hpp"
#include "database/schedule.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::database {

void RefreshRun::follow_clock(store::Transaction& transaction) {
  for (const store::ObjectId id : transaction.objects().members(store::Objects::Group::kClocked)) {
    const store::ObjectPtr table = transaction.get(id);
    if (!has_read_all_of(*table)) continue;
    // A quiet follower commits nothing.
    if (request_.is_paced && rows_read_by(id) == 0 &&
        !is_watermark_awaited(connection_.views(), transaction, *table, began_at_))
      continue;
    const auto is_refreshed = [&](const store::ObjectPtr& reader) {
      return scope_->places.contains(reader->id);
    };
    if (request_.is_for_all() || table->definition->is_source() ||
        std::ranges::any_of(transaction.readers_of(id), is_refreshed))
      store::advance_watermark(transaction, id, store::watermark_after(began_at_, table->kind().timing()));
  }
}

bool RefreshRun::has_read_all_of(const store::Object& table) const {
  if (!table.definition->is_source()) return !connection_.left_out().contains(table.id);
  if (!ended_.contains(table.id) || held_.contains(table.id) || request_.unread.contains(table.id))
    return false;
  const streams::SourceReader& reader = connection_.endpoints().source(table);
  const connectors::Input::Backlog backlog = reader.backlog();
  // A pipe shows no more than it holds, so its writer may be behind until it falls silent.
  const bool may_have_more =
      connectors::is_pipe(reader.settings().uri) && !backlog.is_last && rows_read_by(table.id) > 0;
  return backlog.messages == 0 && !may_have_more;
}

bool RefreshRun::has_woken_view(const store::Transaction& transaction) const {
  using Group = store::Objects::Group;
  const store::Objects objects = transaction.objects();
  const auto wakes = [&](store::ObjectId id) {
    return scope_->places.contains(id) && is_woken(transaction, *objects.find(id));
  };
  return std::ranges::any_of(objects.members(Group::kBehind), wakes) ||
         std::ranges::any_of(objects.members(Group::kBehindOnCommit), wakes);
}

bool RefreshRun::lets_rest(const store::Transaction& transaction, const store::Object& view) const {
  const auto report = reports_.find(view.id);
  const bool has_begun = report != reports_.end() && report->second.strategy != Strategy::kSkipped;
  return request_.is_paced && !has_begun && is_resting(transaction, view);
}

}  // namespace deltaic::database
