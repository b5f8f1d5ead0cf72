#include "store/rows/small_change.hpp"

#include "base/hash.hpp"
#include "base/sizes.hpp"
#include "store/rows/dead_rows.hpp"
#include "store/rows/inline_piece.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::store {
namespace {

/// The rows are written anew as one piece, not marked dead, if they take at most this many times the bytes
/// that change, plus a page.
constexpr std::size_t kRewrittenForEachChangedByte = 4;

/// Calls `visit` with each live row, in the order of the ids.
template <class Visit>
void for_each_inline_row(const Contents& contents, Visit visit) {
  DeadRowCursor dead(contents.dead, 0);
  for (const Segment& segment : contents.segments) {
    const InlineRows rows(segment.piece);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (const InlineRows::Row row = rows[i]; dead.at_or_after(row.id) != row.id) visit(row);
    }
  }
}

}  // namespace

bool SmallChange::suits(const Object& object) {
  const Definition& definition = *object.definition;
  const Contents& contents = object.contents;
  if (contents.rows > sizes().inline_rows || definition.has_reliable_key() || !definition.indexes.empty() ||
      definition.kind.is_append_only() || !definition.kind.timing().event_time.empty() ||
      std::ranges::any_of(definition.columns, &Column::not_null) ||
      std::ranges::any_of(contents.indexes, &RowIndex::is_shared))
    return false;
  std::uint64_t bytes = 0;
  return std::ranges::all_of(contents.segments, [&](const Segment& segment) {
    const Piece& piece = segment.piece;
    return piece.blob && piece.blob->ref().kind == BlobKind::kInline &&
           piece.layout + 1 == contents.layouts->size() &&
           (bytes += piece.blob->size()) <= sizes().inline_bytes;
  });
}

bool SmallChange::add(const RowEncoder& rows, const Batch& batch) {
  const std::size_t count = batch.size();
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < count; ++i) bytes += rows.row(i).size();
  const std::lock_guard lock(mutex_);
  // A change can replace each row of such an object.
  if (rows_.size() + count > 2 * sizes().inline_rows || rows_.bytes() + bytes > sizes().inline_bytes)
    return false;
  rows_.reserve(rows_.size() + count);
  weights_.resize(rows_.size() + count);
  for (std::size_t i = 0; i < count; ++i)
    weights_[rows_.add(hash32(rows.row(i)), rows.row(i))] += batch.weights[i];
  weights_.resize(rows_.size());
  return true;
}

std::optional<WriteCounts> SmallChange::apply(Transaction& transaction, const Object& object) const {
  WriteCounts counts;
  std::uint64_t inserted_bytes = 0;
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (std::cmp_greater(std::abs(weights_[i]), sizes().inline_rows)) return std::nullopt;
    const auto copies = static_cast<std::uint64_t>(std::abs(weights_[i]));
    (weights_[i] > 0 ? counts.inserted : counts.deleted) += copies;
    if (weights_[i] > 0) inserted_bytes += copies * rows_.key(i).size();
  }
  if (!counts.changed()) return counts;
  const Contents& before = object.contents;
  if (before.rows + counts.inserted > sizes().inline_rows + counts.deleted ||
      inserted_bytes > sizes().inline_bytes / 2)
    return std::nullopt;

  std::uint64_t stored_bytes = 0;
  for (const Segment& segment : before.segments) stored_bytes += segment.piece.blob->size();

  // The change then takes its deleted rows along.
  const bool rewrites = before.dead.runs.empty() && stored_bytes + inserted_bytes <= sizes().inline_bytes &&
                        stored_bytes <= kRewrittenForEachChangedByte * rows_.bytes() + Blob::kPageBytes;
  InlineWriter written;
  InlineWriter taken;
  RowIdSet deleted_ids;
  std::vector<Weight> pending = weights_;
  for_each_inline_row(before, [&](const InlineRows::Row& row) {
    const auto number =
        deleted_ids.size() < counts.deleted ? rows_.find(hash32(row.columns), row.columns) : std::nullopt;
    if (number && pending[*number] < 0) {
      ++pending[*number];
      deleted_ids.insert(row.id);
      if (rewrites) taken.add(row);
    } else if (rewrites) {
      written.add(row);
    }
  });
  if (deleted_ids.size() < counts.deleted) return std::nullopt;
  RowId next_id = before.position.next_row_id;
  for_each([&](std::string_view row, Weight weight) {
    for (; weight > 0; --weight) written.add({next_id++, row});
  });

  BlobSpace& blobs = transaction.blobs();
  const std::size_t layout = before.layouts->size() - 1;
  Change change{.start = before.position,
                .end = {before.position.changed_rows + counts.inserted + counts.deleted, next_id}};
  if (taken.rows() > 0) change.taken.push_back(taken.finish(blobs, layout));
  if (!rewrites) change.deleted = list_ids(deleted_ids, blobs);
  const std::uint64_t death = change.end.changed_rows;
  record_change(transaction, object, std::move(change), [&](Contents& contents) {
    rewrites ? contents.segments.clear() : mark_dead(contents, deleted_ids, death, blobs);
    if (written.rows() > 0) contents.segments.push_back({written.finish(blobs, layout)});
    contents.rows = before.rows + counts.inserted - counts.deleted;
    contents.indexes.clear();
  });
  return counts;
}

void SmallChange::for_each(const std::function<void(std::string_view, Weight)>& visit) const {
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (weights_[i] != 0) visit(rows_.key(i), weights_[i]);
  }
}

}  // namespace deltaic::store
