#include "streams/sources/pace.hpp"

#include "store/rows/event_time.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"

namespace deltaic::streams {
namespace {

bool follows_stream(const store::Object& reader, store::ObjectId table) {
  return reader.kind().is<store::ContinuousTable>() &&
         std::ranges::any_of(reader.progress.cursors, [&](const store::InputCursor& cursor) {
           return cursor.input == table && cursor.watermark;
         });
}

}  // namespace

bool is_stream(const store::Transaction& transaction, store::ObjectId table) {
  return std::ranges::any_of(transaction.readers_of(table), [&](const store::ObjectPtr& reader) {
    return follows_stream(*reader, table) || reader->kind().enriched_input() == table;
  });
}

std::vector<store::ObjectId> views_keeping_pace(const store::Transaction& transaction,
                                                const std::vector<store::ObjectId>& views) {
  std::vector<store::ObjectId> roots = views;
  std::erase_if(roots,
                [&](store::ObjectId id) { return views::can_be_rebuilt(transaction, *transaction.get(id)); });
  return views::views_in_order(transaction, roots);
}

std::vector<store::ObjectPtr> streams_joined_with(const store::Transaction& transaction,
                                                  store::ObjectId stream) {
  std::vector<store::ObjectPtr> others;
  for (const store::ObjectPtr& reader : transaction.readers_of(stream)) {
    if (!follows_stream(*reader, stream)) continue;
    for (const store::InputCursor& cursor : reader->progress.cursors) {
      if (cursor.watermark && cursor.input != stream) others.push_back(transaction.get(cursor.input));
    }
  }
  return others;
}

void catch_up_with_other_streams(store::Transaction& transaction, store::ObjectId idle) {
  const store::ObjectPtr source = transaction.get(idle);
  if (!store::time_column(*source->definition)) return;
  for (const store::ObjectPtr& other : streams_joined_with(transaction, idle)) {
    const store::Time watermark = other->contents.timeline.watermark;
    if (watermark != store::kEndOfTime)
      store::advance_watermark(transaction, idle, store::watermark_after(watermark, source->kind().timing()));
  }
}

}  // namespace deltaic::streams
