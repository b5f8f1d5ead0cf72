#include "store/rows/scan.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include "base/sizes.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/index_probe.hpp"
#include "store/rows/key_hash.hpp"
#include "store/rows/projection.hpp"
#include "store/rows/row_index.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

std::uint64_t rows_in_a_part() { return sizes().piece_rows / 4; }

}  // namespace

class Scan::StretchReader final : public RowReader {
 public:
  StretchReader(const Scan& scan, const Stretch& stretch, RowIdRange ids)
      : ids_(ids),
        dead_(stretch.segment ? &dead_ids_of(scan.object_->contents, *stretch.segment) : nullptr),
        is_cut_(ids.first > stretch.piece.first_row_id || ids.end < stretch.piece.end_row_id),
        layout_(scan.object_->contents.layouts->at(stretch.piece.layout)),
        projection_(*scan.object_, scan.columns_, layout_),
        piece_(read_piece(scan.storage_, stretch.piece, layout_, request_for(scan))) {}

  duckdb::DataChunk* next() override {
    while (duckdb::DataChunk* rows = piece_->next()) {
      if (is_cut_ || dead_ != nullptr) mask(*rows);
      if (rows->size() > 0) return &projection_.apply(*rows);
    }
    return nullptr;
  }

 private:
  PieceRequest request_for(const Scan& scan) const {
    PieceRequest request{
        projection_.stored(), is_cut_ || dead_ != nullptr || projection_.needs_ids(), {}, ids_};
    const std::vector<std::size_t>& ids = scan.object_->contents.layout().ids;
    for (const Restriction& restriction : scan.restrictions_) {
      const auto place =
          restriction.column < ids.size() ? layout_.place_of(ids[restriction.column]) : std::nullopt;
      if (place && std::ranges::binary_search(request.columns, *place) &&
          layout_.types[*place] == restriction.values.front().type())
        request.restrictions.emplace_back(restriction).column = *place;
    }
    return request;
  }

  void mask(duckdb::DataChunk& rows) {
    rows.data.back().Flatten();
    const auto* ids = duckdb::FlatVector::GetData<RowId>(rows.data.back());
    const std::size_t count = rows.size();
    // Only segments have dead rows, and their ids ascend.
    if (dead_ != nullptr && ids[0] >= ids_.first && ids[count - 1] < ids_.end &&
        !dead_->may_have_any(ids[0], ids[count - 1]))
      return;

    duckdb::SelectionVector kept(count);
    std::size_t kept_count = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const RowId id = ids[i];
      kept.data()[kept_count] = static_cast<duckdb::sel_t>(i);
      kept_count += id >= ids_.first && id < ids_.end && (dead_ == nullptr || !dead_->contains(id)) ? 1 : 0;
    }
    if (kept_count < count) rows.Slice(kept, kept_count);
  }

  RowIdRange ids_;
  const DeadIds* dead_;
  bool is_cut_;
  const Layout& layout_;
  Projection projection_;
  std::unique_ptr<RowReader> piece_;
};

class Scan::FoundReader final : public RowReader {
 public:
  FoundReader(const Scan& scan, const Part& part) : fetcher_(*scan.object_, scan.columns_) {
    const auto* deleted = std::get_if<Deleted>(&part.rows);
    if (deleted == nullptr) {
      rest_ = std::get<std::vector<Found>>(part.rows);
      return;
    }
    std::vector<RowId> ids;
    ids.reserve(deleted->count);
    for (const IdList& list : deleted->lists) read_ids(list, part.ids.first, part.ids.end, ids);
    if (deleted->lists.size() > 1) std::ranges::sort(ids);
    rest_ = own_ = fetcher_.find_deleted(ids, deleted->first_death, deleted->last_death);
  }

  duckdb::DataChunk* next() override {
    if (rest_.empty()) return nullptr;
    duckdb::DataChunk& rows = fetcher_.fetch_some(rest_);
    rest_ = rest_.subspan(rows.size());
    return &rows;
  }

 private:
  RowFetcher fetcher_;
  std::vector<Found> own_;
  std::span<const Found> rest_;
};

Scan::Scan(Storage& storage, Client* client, ObjectPtr object, std::span<const std::size_t> columns)
    : storage_(storage),
      client_(client),
      object_(std::move(object)),
      columns_(columns.begin(), columns.end()) {}

Scan::Scan(const Transaction& transaction, ObjectPtr object, std::span<const std::size_t> columns,
           std::vector<Restriction> restrictions)
    : Scan(transaction.storage(), &transaction.client(), std::move(object), columns) {
  transaction_ = &transaction;
  for (Restriction& restriction : restrictions) {
    for (const auto& parameter : restriction.parameters) {
      if (!parameter->GetValue().IsNull()) restriction.values.push_back(parameter->GetValue());
    }
    if (!restriction.values.empty()) restrictions_.push_back(std::move(restriction));
  }
}

void Scan::add_current_rows(RowIdRange ids) {
  const Contents& contents = object_->contents;
  if (object_->is_on_shards()) return add_current_rows_of_shards(ids);
  if (ids.first == 0 && ids.end >= contents.position.next_row_id && add_rows_by_key()) return;
  const auto end_of = [](const Segment& segment) { return segment.piece.end_row_id; };
  for (auto segment = std::ranges::upper_bound(contents.segments, ids.first, {}, end_of);
       segment != contents.segments.end() && segment->piece.first_row_id < ids.end; ++segment)
    add_segment(*segment, ids);
}

void Scan::add_segment(const Segment& segment, RowIdRange ids) {
  if (segment.live_rows() == 0 || !ids.overlaps(segment.piece)) return;
  add_piece(segment.piece, ids);
  if (segment.dead_rows > 0) std::get<Stretch>(parts_.back().rows).segment = segment;
}

void Scan::add_piece(const Piece& piece, RowIdRange ids, Weight weight) {
  if (!ids.overlaps(piece)) return;
  parts_.push_back({Stretch{piece}, ids, weight});
  rows_ += std::min<std::uint64_t>(piece.rows, piece.end_row_id - ids.first);
}

void Scan::add_deleted_rows(const Change& change, RowIdRange ids, Weight weight) {
  for (const Piece& piece : change.taken) add_piece(piece, ids, weight);
  for (const Change::Move& move : change.moves) add_deleted_rows_of_shard(move, ids, weight);
  const std::uint64_t death = change.end.changed_rows;
  for (const IdList& list : change.deleted) {
    if (list.first >= ids.end || list.end <= ids.first) continue;
    // The lists of small changes are read together.
    auto* last = !parts_.empty() && parts_.back().ids == ids && parts_.back().weight == weight
                     ? std::get_if<Deleted>(&parts_.back().rows)
                     : nullptr;
    if (last == nullptr || last->count + list.count > rows_in_a_part())
      last = &std::get<Deleted>(parts_.emplace_back(Part{Deleted{.first_death = death}, ids, weight}).rows);
    last->lists.push_back(list);
    last->count += list.count;
    last->first_death = std::min(last->first_death, death);
    last->last_death = std::max(last->last_death, death);
    rows_ += list.count;
  }
}

void Scan::add_dead_rows(std::span<const RowId> ids) {
  add_found(RowFetcher(*object_, {}).find_deleted(ids, 0, 0));
}

void Scan::add_found(std::vector<Found> found) {
  rows_ += found.size();
  if (!found.empty() && found.size() <= rows_in_a_part()) return parts_.push_back({std::move(found)});
  for (std::span<const Found> rest = found; !rest.empty();) {
    const auto part = rest.first(std::min<std::size_t>(rest.size(), rows_in_a_part()));
    parts_.push_back({std::vector(part.begin(), part.end())});
    rest = rest.subspan(part.size());
  }
}

std::uint64_t most_look_ups(const Object& object) {
  constexpr std::uint64_t kRowsScannedForALookUp = 64;
  constexpr std::uint64_t kFewLookUps = 256;
  return kFewLookUps + object.contents.rows / kRowsScannedForALookUp;
}

std::vector<NamedKeys> named_keys(const Object& object, std::span<const Restriction> restrictions) {
  std::vector<NamedKeys> named;
  if (restrictions.empty()) return named;
  for (const RowIndex& index : object.contents.indexes) {
    std::vector<std::size_t> parts =
        index.key.expressions.empty() ? columns_of(object, index.key) : std::vector<std::size_t>();
    for (const std::string& sql : index.key.expressions) parts.push_back(column_of_expression(sql));
    NamedKeys keys{&index, {}};
    for (const std::size_t part : parts) {
      const auto equality = std::ranges::find_if(restrictions, [&](const Restriction& restriction) {
        return restriction.column == part && restriction.comparison == duckdb::ExpressionType::COMPARE_EQUAL;
      });
      if (equality != restrictions.end()) keys.second.push_back(&equality->values);
    }
    if (!parts.empty() && keys.second.size() == parts.size() && object.contents.is_covered_by(index))
      named.push_back(std::move(keys));
  }
  return named;
}

bool Scan::add_rows_by_key() {
  return std::ranges::any_of(named_keys(*object_, restrictions_), [&](const NamedKeys& keys) {
    double combinations = 1;
    for (const auto* values : keys.second) combinations *= static_cast<double>(values->size());
    return combinations <= static_cast<double>(most_look_ups(*object_)) &&
           add_rows_with_hashes(*keys.first, hash_combinations(keys.second));
  });
}

bool Scan::add_rows_with_hashes(const RowIndex& index, std::vector<std::uint32_t> hashes) {
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  constexpr std::size_t kFewBatches = 16;
  std::vector<std::vector<Found>> batches((hashes.size() + kBatchRows - 1) / kBatchRows);
  std::atomic<std::uint64_t> ids = 0;
  const std::uint64_t most = most_look_ups(*object_);
  parallel_for(batches.size(), batches.size() > 1, [&](Worker, std::size_t batch) {
    const std::size_t count = std::min(kBatchRows, hashes.size() - batch * kBatchRows);
    IndexProbe probe(index.entries);
    if (ids > most || (ids += probe.look_up(std::span(hashes).subspan(batch * kBatchRows, count))) > most)
      return;
    RowFetcher finder(*object_, {});
    for (std::size_t i = 0; i < count; ++i) {
      probe.for_each_id(i, [&](RowId id) {
        if (const auto row = finder.find_live(id)) batches[batch].push_back(*row);
        return true;
      });
    }
    std::ranges::sort(batches[batch], {}, &Found::id);
  });
  if (ids > most) return false;
  std::vector<Found> found;
  for (const std::vector<Found>& batch : batches) {
    const auto added = found.insert(found.end(), batch.begin(), batch.end());
    if (batches.size() <= kFewBatches) std::ranges::inplace_merge(found, added, {}, &Found::id);
  }
  if (batches.size() > kFewBatches) std::ranges::sort(found, {}, &Found::id);
  found.erase(std::ranges::unique(found, {}, &Found::id).begin(), found.end());
  add_found(std::move(found));
  return true;
}

void Scan::add_rows_with_keys(std::span<const std::string_view> keys) {
  const Definition& definition = *object_->definition;
  const RowIndex* index = definition.has_reliable_key() ? find_index(*object_, row_key(*object_)) : nullptr;
  if (index == nullptr || keys.size() > most_look_ups(*object_)) return add_current_rows();

  std::vector<std::uint32_t> hashes;
  KeyHashes batch;
  for (std::size_t first = 0; first < keys.size(); first += kBatchRows) {
    const auto own = keys.subspan(first, std::min(kBatchRows, keys.size() - first));
    std::string padded;
    for (const std::string_view key : own) padded += key;
    padded.append(kDecodePadding, '\0');
    std::vector<const char*> positions(own.size(), padded.data());
    for (std::size_t i = 1; i < own.size(); ++i) positions[i] = positions[i - 1] + own[i - 1].size();

    duckdb::DataChunk values;
    for (const std::size_t column : definition.primary_key)
      decode_column(positions.data(), own.size(),
                    values.data.emplace_back(definition.columns[column].type, own.size()));
    values.SetChildCardinality(own.size());
    batch.compute(values, values.ColumnCount());
    std::ranges::copy(batch.hashes(), std::back_inserter(hashes));
  }
  if (!add_rows_with_hashes(*index, std::move(hashes))) add_current_rows();
}

std::unique_ptr<RowReader> Scan::open(std::size_t part) const {
  if (client_ != nullptr) client_->check_interrupt();
  const Part& own = parts_[part];
  if (const auto* stretch = std::get_if<Stretch>(&own.rows))
    return std::make_unique<StretchReader>(*this, *stretch, own.ids);
  if (const auto* elsewhere = std::get_if<OnShards>(&own.rows)) return open(*elsewhere);
  return std::make_unique<FoundReader>(*this, own);
}

void Scan::read_in_order(const std::function<void(duckdb::DataChunk&)>& consume) const {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    const auto reader = open(part);
    while (duckdb::DataChunk* rows = reader->next()) consume(*rows);
  }
}

void Scan::run(const Consumer& consumer) const {
  parallel_for(parts_.size(), rows_ >= kRowsWorthAThread, [&](Worker worker, std::size_t part) {
    const Weight* weights = parts_[part].weight > 0 ? insert_weights() : delete_weights();
    const auto reader = open(part);
    while (duckdb::DataChunk* batch = reader->next()) {
      client_->check_interrupt();
      client_->rows_read += batch->size();
      consumer(worker, {*batch, weights});
    }
  });
}

}  // namespace deltaic::store
