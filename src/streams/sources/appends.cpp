#include "streams/sources/appends.hpp"

#include "base/sizes.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/origins.hpp"
#include "store/rows/passing_rows.hpp"
#include "store/rows/piece_writer.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::streams {
namespace {

/// Parts of equal size, for all cores if there are enough rows, and none larger than `most_rows`.
std::vector<store::Chunks> divide(Arrivals& arrivals, std::uint64_t rows, std::uint64_t most_rows) {
  const std::uint64_t for_all_cores = most_rows * worker_count();
  const std::uint64_t count =
      rows < most_rows / 2 ? 1 : (rows + for_all_cores - 1) / for_all_cores * worker_count();
  std::vector<store::Chunks> parts(count);
  std::uint64_t placed = 0;
  for (Arrival& arrival : arrivals) {
    for (auto& chunk : arrival.decoded.rows) {
      const std::uint64_t part = placed * count / rows;
      placed += chunk->size();
      parts[part].push_back(std::move(chunk));
    }
  }
  return parts;
}

}  // namespace

Appended append_arrivals(store::Transaction& transaction, store::ObjectId source, Arrivals& arrivals,
                         std::vector<store::Time>& latest, const WatermarkHold& hold) {
  const store::ObjectPtr before = transaction.get(source);
  const store::Kind& kind = before->definition->kind;
  const auto time_column = store::time_column(*before->definition);
  std::vector<store::Timeline::Advance> advances;
  std::vector<store::Timeline::Restraint> restraints;
  std::uint64_t rows_ahead = 0;
  Appended appended;
  store::OriginLog origins;
  std::uint64_t& rows = appended.rows;
  const auto next_id = [&] {
    return before->contents.position.next_row_id + static_cast<store::RowId>(rows);
  };
  for (const auto& [block, decoded] : arrivals) {
    const store::RowId first = next_id();
    for (const auto& chunk : decoded.rows) rows += chunk->size();
    origins.add(block.file, next_id() - first);
    if (!time_column || decoded.rows.empty()) continue;
    store::Time& own = latest.at(block.partition);
    const store::Time held_at = hold(block);
    const auto held = [&](store::Time time) {
      return std::min(held_at, store::watermark_after(time, kind.timing()));
    };
    if (latest.size() > 1)
      advances.push_back({first, std::max(before->contents.timeline.watermark, held(own))});
    store::LatestTime times(kind.timing());
    for (const auto& chunk : decoded.rows) times.add(chunk->data[*time_column]);
    restraints.push_back(
        {first, next_id(), times.rows_ahead > 0 ? times.latest_tame : store::kEndOfTime, held_at});
    rows_ahead += times.rows_ahead;
    own = std::max(own, times.latest);
    appended.watermark = std::max(appended.watermark, held(times.latest));
  }
  if (rows == 0) return appended;
  const store::RowId unread = store::first_unread_row(transaction, *before);
  store::append_passing_rows(
      transaction, source,
      divide(arrivals, rows, kind.keeps_rows() ? sizes().piece_rows : 2 * kRowsWorthAThread));
  origins.save(transaction, source);
  if (kind.keeps_rows()) store::write_passing_rows(transaction, source);
  transaction.edit_contents(source, [&](store::Contents& contents) {
    std::erase_if(contents.timeline.advances, [&](const auto& old) { return old.first_row < unread; });
    contents.timeline.advances.insert(contents.timeline.advances.end(), advances.begin(), advances.end());
    for (const auto& restraint : restraints) store::restrain(contents.timeline, restraint, unread);
    contents.timeline.rows_ahead += rows_ahead;
  });
  store::index_appended_rows(transaction, source);
  return appended;
}

}  // namespace deltaic::streams
