// A scan, at the head, of rows that the shards hold.
#include <duckdb/common/vector/flat_vector.hpp>

#include "base/sizes.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::store {

/// Gives the rows of all shards the ids that one store could have given them: those of a later change are
/// greater, and within a change they go shard by shard. All before the changelog count as one change.
class SplitIds {
 public:
  /// It knows the ids from `first` on, and reads only that much of the changelog.
  SplitIds(const Transaction& transaction, const Object& object, RowId first)
      : first_(first), stretches_(object.contents.shares.size()) {
    const Contents& contents = object.contents;
    const auto add = [&](const Change& change) {
      RowId end = change.end.next_row_id;
      if (end <= first) return false;
      for (auto move = change.moves.rbegin(); move != change.moves.rend(); ++move) {
        end -= move->inserted();
        if (move->inserted() > 0)
          stretches_[move->shard].push_back({move->start.next_row_id, end, move->inserted()});
      }
      return true;
    };
    std::vector<const Change*> uncommitted;
    for (const auto& [start, change] : contents.uncommitted) uncommitted.push_back(change.get());
    std::for_each(uncommitted.rbegin(), uncommitted.rend(), [&](const Change* change) { add(*change); });
    transaction.storage().journal().visit_changes_backwards(
        object.id, contents.history_start.changed_rows,
        (uncommitted.empty() ? contents.position : uncommitted.front()->start).changed_rows, add);
    Change earlier{.end = contents.history_start};
    for (const Share& share : contents.shares)
      earlier.moves.push_back({earlier.moves.size(), {}, share.history_start});
    add(earlier);
    for (auto& stretches : stretches_) std::ranges::reverse(stretches);
  }

  RowId first() const { return first_; }

  /// The shard's own id of its first row from this one on.
  RowId own_id_from(std::size_t shard, RowId id) const {
    const auto end_of = [](const Stretch& stretch) { return stretch.id + stretch.rows; };
    const auto found = std::ranges::upper_bound(stretches_[shard], id, {}, end_of);
    return found == stretches_[shard].end() ? RowIdRange().end
                                            : found->own_id + std::max<RowId>(0, id - found->id);
  }

  RowId id_of(std::size_t shard, RowId own_id) const {
    const Stretch& found =
        *std::prev(std::ranges::upper_bound(stretches_[shard], own_id, {}, &Stretch::own_id));
    return found.id + own_id - found.own_id;
  }

 private:
  struct Stretch {
    RowId own_id = 0;
    RowId id = 0;
    RowId rows = 0;
  };

  RowId first_;
  std::vector<std::vector<Stretch>> stretches_;
};

namespace {

class RenumberingReader final : public RowReader {
 public:
  RenumberingReader(std::unique_ptr<RowReader> rows, std::span<const std::size_t> columns,
                    const SplitIds& ids, std::size_t shard)
      : rows_(std::move(rows)), columns_(columns), ids_(ids), shard_(shard) {}

  duckdb::DataChunk* next() override {
    duckdb::DataChunk* rows = rows_->next();
    for (std::size_t i = 0; rows != nullptr && i < columns_.size(); ++i) {
      if (columns_[i] != kRowIdColumn) continue;
      for (RowId& id : std::span(duckdb::FlatVector::GetDataMutable<RowId>(rows->data[i]), rows->size()))
        id = ids_.id_of(shard_, id);
    }
    return rows;
  }

 private:
  std::unique_ptr<RowReader> rows_;
  std::span<const std::size_t> columns_;
  const SplitIds& ids_;
  std::size_t shard_;
};

}  // namespace

Scan::OnShard Scan::on_shard(std::size_t shard, RowIdRange ids) {
  const RowId next = object_->contents.position.next_row_id;
  const bool wants_ids = std::ranges::count(columns_, kRowIdColumn) > 0;
  const RowId first = std::min(wants_ids || ids.first > 0 ? ids.first : ids.end, next);
  if (!split_ids_ || split_ids_->first() > first)
    split_ids_ = std::make_shared<const SplitIds>(*transaction_, *object_, first);
  const RowId own_next = object_->contents.shares[shard].position.next_row_id;
  const auto own = [&](RowId id) {
    return id == 0 ? 0 : std::min(own_next, split_ids_->own_id_from(shard, id));
  };
  return {{shard, {own(ids.first), own(ids.end)}}, wants_ids ? split_ids_ : nullptr};
}

void Scan::add_current_rows_of_shards(RowIdRange ids) {
  for (std::size_t shard = 0; shard < object_->contents.shares.size(); ++shard) {
    const Share& share = object_->contents.shares[shard];
    if (share.rows == 0) continue;
    OnShard part = on_shard(shard, ids);
    const auto [first, end] = part.rows.ids;
    rows_ += std::min<std::uint64_t>(share.rows, std::max<RowId>(0, end - first));
    // A part comes in one message.
    const auto step = share.rows <= sizes().piece_rows ? end : static_cast<RowId>(sizes().piece_rows);
    for (RowId from = first; from < end; from += step) {
      part.rows.ids = {from, std::min(end, from + step)};
      parts_.push_back({part, ids});
    }
  }
}

void Scan::add_deleted_rows_of_shard(const Change::Move& move, RowIdRange ids, Weight weight) {
  if (move.deleted() == 0) return;
  rows_ += move.deleted();
  // Changes are added in their order, so one request can take a shard's deletes of them all.
  for (auto part = parts_.rbegin(); part != parts_.rend() && part->ids == ids && part->weight == weight;
       ++part) {
    ShardRows& rows = std::get<OnShard>(part->rows).rows;
    if (!rows.deleted) break;
    if (rows.shard != move.shard) continue;
    rows.deleted->second = move.end;
    return;
  }
  OnShard part = on_shard(move.shard, ids);
  part.rows.deleted = {move.start, move.end};
  parts_.push_back({part, ids, weight});
}

std::unique_ptr<RowReader> Scan::open(const OnShard& part) const {
  auto rows = storage_.shards->read(*transaction_, *object_, columns_, part.rows);
  if (!part.ids) return rows;
  return std::make_unique<RenumberingReader>(std::move(rows), columns_, *part.ids, part.rows.shard);
}

}  // namespace deltaic::store
