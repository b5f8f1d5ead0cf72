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

/// One shard's rows, with the ids that `SplitIds` gives them.
class RenumberingReader final : public RowReader {
 public:
  RenumberingReader(std::unique_ptr<RowReader> rows, std::vector<std::size_t> columns, const SplitIds& ids,
                    std::size_t shard)
      : rows_(std::move(rows)), columns_(std::move(columns)), ids_(ids), shard_(shard) {}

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
  std::vector<std::size_t> columns_;
  const SplitIds& ids_;
  std::size_t shard_;
};

/// Merges readers by the ascending ids in their last column, which it leaves out.
class MergingReader final : public RowReader {
 public:
  explicit MergingReader(std::vector<std::unique_ptr<RowReader>> readers) {
    for (auto& reader : readers) {
      if (duckdb::DataChunk* rows = reader->next()) inputs_.push_back({std::move(reader), rows});
    }
    if (inputs_.empty()) return;
    merged_.Initialize(duckdb::Allocator::DefaultAllocator(), inputs_[0].rows->GetTypes(), kBatchRows);
  }

  duckdb::DataChunk* next() override {
    if (inputs_.empty()) return nullptr;
    merged_.Reset();
    while (!inputs_.empty() && merged_.size() < kBatchRows) take_least();
    shown_.data.clear();
    for (std::size_t i = 0; i + 1 < merged_.ColumnCount(); ++i)
      shown_.data.push_back(duckdb::Vector::Ref(merged_.data[i]));
    shown_.SetCardinalityUnsafe(merged_.size());
    return &shown_;
  }

 private:
  struct Input {
    std::unique_ptr<RowReader> reader;
    duckdb::DataChunk* rows = nullptr;
    std::size_t taken = 0;

    std::span<const RowId> ids() const {
      return std::span(duckdb::FlatVector::GetData<RowId>(rows->data.back()), rows->size()).subspan(taken);
    }
    RowId least() const { return ids()[0]; }
  };

  void take_least() {
    std::ranges::partial_sort(inputs_, inputs_.begin() + (inputs_.size() > 1 ? 2 : 1), {}, &Input::least);
    Input& input = inputs_[0];
    const std::span<const RowId> ids = input.ids();
    const auto end = inputs_.size() > 1 ? std::ranges::lower_bound(ids, inputs_[1].least()) : ids.end();
    const std::size_t count = std::min<std::size_t>(end - ids.begin(), kBatchRows - merged_.size());
    duckdb::DataChunk stretch;
    stretch.InitializeEmpty(merged_.GetTypes());
    stretch.Reference(*input.rows);
    if (count < stretch.size()) stretch.Slice(input.taken, count);
    merged_.Append(stretch);
    input.taken += count;
    if (count < ids.size()) return;
    input.rows = input.reader->next();
    input.taken = 0;
    if (input.rows == nullptr) inputs_.erase(inputs_.begin());
  }

  std::vector<Input> inputs_;
  duckdb::DataChunk merged_;
  duckdb::DataChunk shown_;
};

}  // namespace

void Scan::know_split_ids_from(RowId first) {
  first = std::min(first, object_->contents.position.next_row_id);
  if (!split_ids_ || split_ids_->first() > first)
    split_ids_ = std::make_shared<const SplitIds>(*transaction_, *object_, first);
}

RowIdRange Scan::own_ids(std::size_t shard, RowIdRange ids) const {
  const RowId next = object_->contents.shares[shard].position.next_row_id;
  const auto own = [&](RowId id) { return id == 0 ? 0 : std::min(next, split_ids_->own_id_from(shard, id)); };
  return {own(ids.first), own(ids.end)};
}

void Scan::add_current_rows_of_shards(RowIdRange ids) {
  const Contents& contents = object_->contents;
  const RowId end = std::min(ids.end, contents.position.next_row_id);
  if (contents.rows == 0 || ids.first >= end) return;
  know_split_ids_from(ids.first);
  rows_ += std::min<std::uint64_t>(contents.rows, end - ids.first);
  // A part is held in memory.
  const auto step = contents.rows <= sizes().piece_rows ? end : static_cast<RowId>(sizes().piece_rows);
  for (RowId from = ids.first; from < end; from += step) {
    OnShards part{.ids = split_ids_};
    for (std::size_t shard = 0; shard < contents.shares.size(); ++shard) {
      const RowIdRange own = own_ids(shard, {from, std::min(end, from + step)});
      if (contents.shares[shard].rows > 0 && own.first < own.end) part.rows.push_back({shard, own});
    }
    parts_.push_back({std::move(part), ids});
  }
}

void Scan::add_deleted_rows_of_shard(const Change::Move& move, RowIdRange ids, Weight weight) {
  if (move.deleted() == 0) return;
  rows_ += move.deleted();
  // Changes are added in their order, so one request can take a shard's deletes of them all.
  for (auto part = parts_.rbegin(); part != parts_.rend() && part->ids == ids && part->weight == weight;
       ++part) {
    std::vector<ShardRows>& rows = std::get<OnShards>(part->rows).rows;
    if (rows.empty() || !rows[0].deleted) break;
    if (rows[0].shard != move.shard) continue;
    rows[0].deleted->second = move.end;
    return;
  }
  const bool wants_ids = std::ranges::count(columns_, kRowIdColumn) > 0;
  know_split_ids_from(wants_ids || ids.first > 0 ? ids.first : ids.end);
  const ShardRows deleted{move.shard, own_ids(move.shard, ids), std::pair{move.start, move.end}};
  parts_.push_back({OnShards{{deleted}, split_ids_}, ids, weight});
}

std::unique_ptr<RowReader> Scan::open(const OnShards& part) const {
  const bool merges = part.rows.size() != 1;
  std::vector<std::size_t> columns(columns_.begin(), columns_.end());
  if (merges) columns.push_back(kRowIdColumn);
  std::vector<std::unique_ptr<RowReader>> readers;
  for (const ShardRows& rows : part.rows) {
    readers.push_back(std::make_unique<RenumberingReader>(
        storage_.shards->read(*transaction_, *object_, columns, rows), columns, *part.ids, rows.shard));
  }
  return merges ? std::make_unique<MergingReader>(std::move(readers)) : std::move(readers[0]);
}

}  // namespace deltaic::store
