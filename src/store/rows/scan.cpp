#include "store/rows/scan.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/hash.hpp"
#include "store/catalog/column_types.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/dead_rows.hpp"
#include "store/rows/locator.hpp"

namespace deltaic::store {
namespace {

/// Past this many keys in a condition, a scan is no slower than looking them up.
constexpr std::size_t kMostRestrictedKeys = 100'000;

/// The distinct columns below `limit`, in ascending order.
std::vector<std::size_t> stored_columns(std::vector<std::size_t> columns, std::size_t limit) {
  std::erase_if(columns, [&](std::size_t column) { return column >= limit; });
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

/// Makes the wanted columns, in their current types, out of those that were read.
class Projection {
 public:
  Projection(const Definition& definition, const std::vector<std::size_t>& wanted,
             const std::vector<std::size_t>& read, const Types& layout) {
    Types types;
    duckdb::vector<bool> is_cast;
    for (const std::size_t column : wanted) {
      const bool is_id = column == kRowIdColumn;
      types.push_back(is_id ? duckdb::LogicalType::BIGINT : definition.columns[column].type);
      const bool is_stored = column < layout.size();
      is_cast.push_back(is_stored && layout[column] != types.back());
      Source& source = sources_.emplace_back();
      source.is_cast = is_cast.back();
      if (is_id || is_stored) {
        source.column = std::ranges::lower_bound(read, column) - read.begin();
      } else {
        source.backfill = decode_value(definition.columns[column].backfill, types.back());
      }
    }
    if (!types.empty()) out_.Initialize(duckdb::Allocator::DefaultAllocator(), types, is_cast);
  }

  duckdb::DataChunk& apply(duckdb::DataChunk& rows) {
    out_.Reset();
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const Source& source = sources_[i];
      if (!source.column) {
        out_.data[i].Reference(source.backfill, duckdb::count_t(rows.size()));
      } else if (source.is_cast && rows.data[*source.column].GetType() == duckdb::LogicalType::VARCHAR) {
        // Cells such as NA, from before their column had a type, become NULL.
        std::string ignored;
        duckdb::VectorOperations::DefaultTryCast(rows.data[*source.column], out_.data[i], rows.size(),
                                                 &ignored);
      } else if (source.is_cast) {
        duckdb::VectorOperations::DefaultCast(rows.data[*source.column], out_.data[i], rows.size());
      } else {
        out_.data[i].Reference(rows.data[*source.column]);
      }
    }
    out_.SetChildCardinality(rows.size());
    return out_;
  }

 private:
  struct Source {
    std::optional<std::size_t> column;
    bool is_cast = false;
    duckdb::Value backfill;
  };

  std::vector<Source> sources_;
  duckdb::DataChunk out_;
};

}  // namespace

class Scan::PartReader final : public RowReader {
 public:
  PartReader(const Scan& scan, const Part& part)
      : ids_(part.ids),
        is_masked_(part.has_dead_rows || ids_.first > part.piece.first_row_id ||
                   ids_.end < part.piece.end_row_id),
        layout_((*scan.object_.contents.layouts)[part.piece.layout]),
        request_(request_for(scan)),
        projection_(*scan.object_.definition, scan.columns_, request_.columns, layout_),
        piece_(read_piece(scan.storage_, part.piece, layout_, request_)) {
    if (part.has_dead_rows)
      dead_.emplace(scan.object_.contents.dead, std::max(ids_.first, part.piece.first_row_id));
  }

  duckdb::DataChunk* next() override {
    while (duckdb::DataChunk* rows = piece_->next()) {
      if (is_masked_) mask(*rows);
      if (rows->size() > 0) return &projection_.apply(*rows);
    }
    return nullptr;
  }

 private:
  PieceRequest request_for(const Scan& scan) const {
    PieceRequest request{stored_columns(scan.columns_, layout_.size())};
    request.row_ids =
        is_masked_ || request.columns.empty() || std::ranges::count(scan.columns_, kRowIdColumn) > 0;
    for (const Restriction& restriction : scan.restrictions_) {
      if (std::ranges::binary_search(request.columns, restriction.column) &&
          layout_[restriction.column] == restriction.values.front().type()) {
        request.restrictions.push_back(restriction);
      }
    }
    return request;
  }

  void mask(duckdb::DataChunk& rows) {
    rows.data.back().Flatten();
    const auto* ids = duckdb::FlatVector::GetData<RowId>(rows.data.back());
    const std::size_t count = rows.size();
    // Only segments have dead rows, and their ids ascend.
    if (dead_ && ids[0] >= ids_.first && ids[count - 1] < std::min(ids_.end, dead_->at_or_after(ids[0])))
      return;
    duckdb::SelectionVector kept(count);
    std::size_t kept_count = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const RowId id = ids[i];
      if (id < ids_.first || id >= ids_.end || (dead_ && dead_->at_or_after(id) == id)) continue;
      kept.set_index(kept_count++, i);
    }
    if (kept_count < count) rows.Slice(kept, kept_count);
  }

  RowIdRange ids_;
  bool is_masked_;
  const Types& layout_;
  PieceRequest request_;
  Projection projection_;
  std::unique_ptr<RowReader> piece_;
  std::optional<DeadRowCursor> dead_;
};

class Scan::FoundReader final : public RowReader {
 public:
  explicit FoundReader(const Scan& scan)
      : rest_(scan.found_),
        format_(*scan.object_.definition),
        columns_(stored_columns(scan.columns_, kRowIdColumn)),
        projection_(*scan.object_.definition, scan.columns_, columns_,
                    scan.object_.contents.layouts->back()) {
    Types types;
    for (const std::size_t column : columns_) types.push_back(scan.object_.definition->columns[column].type);
    types.emplace_back(duckdb::LogicalType::BIGINT);
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types, std::min(rest_.size(), kBatchRows));
  }

  duckdb::DataChunk* next() override {
    const auto batch = rest_.first(std::min(rest_.size(), kBatchRows));
    if (batch.empty()) return nullptr;
    rest_ = rest_.subspan(batch.size());
    std::vector<const char*> positions;
    for (const auto& [id, row] : batch) positions.push_back(row);
    format_.decode(positions, columns_, rows_);
    auto* ids = duckdb::FlatVector::GetDataMutable<RowId>(rows_.data.back());
    for (const auto& [id, row] : batch) *ids++ = id;
    return &projection_.apply(rows_);
  }

 private:
  std::span<const std::pair<RowId, const char*>> rest_;
  RowFormat format_;
  std::vector<std::size_t> columns_;
  Projection projection_;
  duckdb::DataChunk rows_;
};

Scan::Scan(Storage& storage, Client* client, Object object, std::span<const std::size_t> columns)
    : storage_(storage),
      client_(client),
      object_(std::move(object)),
      columns_(columns.begin(), columns.end()) {}

Scan::Scan(const Transaction& transaction, Object object, std::span<const std::size_t> columns,
           std::vector<Restriction> restrictions)
    : Scan(transaction.storage(), &transaction.client(), std::move(object), columns) {
  for (Restriction& restriction : restrictions) {
    for (const auto& parameter : restriction.parameters) {
      if (!parameter->GetValue().IsNull()) restriction.values.push_back(parameter->GetValue());
    }
    if (!restriction.values.empty()) restrictions_.push_back(std::move(restriction));
  }
}

void Scan::add_current_rows(RowIdRange ids) {
  if (ids.first == 0 && ids.end >= object_.contents.position.next_row_id && add_rows_by_key()) return;
  for (const Segment& segment : object_.contents.segments) add_segment(segment, ids);
}

bool Scan::add_rows_by_key() {
  const auto keys = restricted_keys();
  if (keys) add_rows_with_keys(*keys);
  return keys.has_value();
}

void Scan::add_segment(const Segment& segment, RowIdRange ids) {
  const Piece& piece = segment.piece;
  if (segment.live_rows() > 0 && piece.first_row_id < ids.end && piece.end_row_id > ids.first) {
    parts_.push_back({piece, ids, segment.dead_rows > 0});
  }
}

void Scan::add_deleted_rows(const Change& change, RowIdRange ids, Weight weight) {
  for (const Piece& piece : change.deleted) {
    if (piece.first_row_id < ids.end && piece.end_row_id > ids.first)
      parts_.push_back({piece, ids, false, weight});
  }
}

bool Scan::can_look_up_keys() const {
  return object_.definition->has_reliable_key() && object_.contents.locator.has_value();
}

std::optional<std::vector<std::string>> Scan::restricted_keys() const {
  if (restrictions_.empty() || !can_look_up_keys()) return std::nullopt;
  std::vector<std::string> keys{""};
  for (const std::size_t column : object_.definition->primary_key) {
    const auto equality = std::ranges::find_if(restrictions_, [&](const Restriction& restriction) {
      return restriction.column == column && restriction.comparison == duckdb::ExpressionType::COMPARE_EQUAL;
    });
    if (equality == restrictions_.end() || keys.size() * equality->values.size() > kMostRestrictedKeys) {
      return std::nullopt;
    }
    std::vector<std::string> longer;
    for (const duckdb::Value& value : equality->values) {
      const std::string bytes = encode_value(value, Field::key(0));
      for (const std::string& key : keys) longer.push_back(key + bytes);
    }
    keys = std::move(longer);
  }
  return keys;
}

void Scan::add_rows_with_keys(const std::vector<std::string>& keys) {
  const RowFormat format(*object_.definition);
  Cursor cursor(object_.contents.locator.value_or(Index{}));
  for (const std::string& key : keys) {
    cursor.seek_key(hash32(key), key);
    if (!cursor.valid()) continue;
    const Entry& entry = cursor.entry();
    found_.emplace_back(row_id_of(entry, format.row_of(entry.bytes).size()), entry.bytes.data());
  }
  std::ranges::sort(found_);
  found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
  if (!found_.empty()) parts_.push_back({.piece = {.rows = found_.size()}});
}

std::unique_ptr<RowReader> Scan::open(std::size_t part) const {
  if (client_ != nullptr) client_->check_interrupt();
  if (parts_[part].piece.end_row_id == 0) return std::make_unique<FoundReader>(*this);
  return std::make_unique<PartReader>(*this, parts_[part]);
}

void Scan::read_in_order(const std::function<void(duckdb::DataChunk&)>& consume) const {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    const auto reader = open(part);
    while (duckdb::DataChunk* rows = reader->next()) consume(*rows);
  }
}

void Scan::run(const Consumer& consumer) const {
  std::uint64_t rows = 0;
  for (const auto& [piece, ids, has_dead_rows, weight] : parts_) {
    rows +=
        piece.end_row_id > 0 ? std::min<std::uint64_t>(piece.rows, piece.end_row_id - ids.first) : piece.rows;
  }
  parallel_for(parts_.size(), rows >= kRowsWorthAThread, [&](Worker worker, std::size_t part) {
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
