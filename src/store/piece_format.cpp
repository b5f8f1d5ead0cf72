#include "store/piece_format.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "store/parquet_piece.hpp"
#include "store/passing_rows.hpp"
#include "store/storage.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

/// The same bound as `kInlineRows`, for wide rows.
constexpr std::size_t kInlineBytes = 512 << 10;

/// Null if the rows are too large.
BlobPtr write_inline(BlobSpace& space, const PieceRows& piece) {
  std::vector<Field> fields = exact_fields(piece.columns() + 1);
  std::rotate(fields.begin(), fields.end() - 1, fields.end());
  RowEncoder encoder(std::move(fields));
  std::string bytes;
  std::vector<std::uint32_t> starts;
  starts.reserve(piece.rows.Count());
  piece.for_each([&](const duckdb::DataChunk& chunk) {
    encoder.encode(chunk);
    for (std::size_t i = 0; i < chunk.size() && bytes.size() <= kInlineBytes; ++i) {
      starts.push_back(static_cast<std::uint32_t>(bytes.size()));
      bytes.append(encoder.row(i));
    }
  });
  if (bytes.size() > kInlineBytes) return nullptr;
  bytes.append(kDecodePadding, '\0');
  bytes.append(reinterpret_cast<const char*>(starts.data()), starts.size() * sizeof(std::uint32_t));
  BlobWriter blob(space, BlobKind::kInline, bytes.size());
  blob.append(bytes);
  return blob.finish();
}

class InlineReader final : public RowReader {
 public:
  InlineReader(const Piece& piece, const Types& layout, const PieceRequest& request)
      : blob_(piece.blob),
        count_(piece.rows),
        layout_(layout),
        columns_(request.columns),
        row_ids_(request.row_ids),
        data_(blob_->read(0, blob_->size())),
        starts_(data_ + blob_->size() - count_ * sizeof(std::uint32_t)),
        positions_(std::min<std::size_t>(count_, kBatchRows)) {
    Types types;
    for (const std::size_t column : columns_) types.push_back(layout[column]);
    if (row_ids_) types.emplace_back(duckdb::LogicalType::BIGINT);
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types, positions_.size());
  }

  duckdb::DataChunk* next() override {
    const std::size_t count = std::min<std::size_t>(count_ - done_, kBatchRows);
    if (count == 0) return nullptr;
    for (std::size_t i = 0; i < count; ++i) {
      positions_[i] = data_ + load<std::uint32_t>(starts_ + (done_ + i) * sizeof(std::uint32_t));
    }
    if (done_ > 0) rows_.Reset();
    done_ += count;
    if (row_ids_) {
      decode_column(positions_.data(), count, rows_.data.back());
    } else {
      skip_column(positions_.data(), count, duckdb::LogicalType::BIGINT);
    }
    std::size_t at = 0;
    for (std::size_t wanted = 0; wanted < columns_.size(); ++wanted, ++at) {
      for (; at < columns_[wanted]; ++at) skip_column(positions_.data(), count, layout_[at]);
      decode_column(positions_.data(), count, rows_.data[wanted]);
    }
    rows_.SetChildCardinality(count);
    return &rows_;
  }

 private:
  BlobPtr blob_;
  std::size_t count_;
  const Types& layout_;
  std::vector<std::size_t> columns_;
  bool row_ids_;
  const char* data_;
  const char* starts_;
  std::vector<const char*> positions_;
  std::size_t done_ = 0;
  duckdb::DataChunk rows_;
};

}  // namespace

void PieceRows::for_each(const std::function<void(const duckdb::DataChunk&)>& visit) const {
  Types types = rows.Types();
  types.emplace_back(duckdb::LogicalType::BIGINT);
  duckdb::DataChunk numbered;
  numbered.InitializeEmpty(types);
  duckdb::Vector ids(duckdb::LogicalType::BIGINT);
  RowId next_id = first_id.value_or(0);
  for (duckdb::DataChunk& chunk : rows.Chunks()) {
    if (!first_id) {
      chunk.data.back().Flatten();
      visit(chunk);
      continue;
    }
    auto* numbers = duckdb::FlatVector::GetDataMutable<RowId>(ids);
    for (std::size_t i = 0; i < chunk.size(); ++i) numbers[i] = next_id++;
    numbered.Reference(chunk);
    numbered.data.back().Reference(ids);
    numbered.SetChildCardinality(chunk.size());
    visit(numbered);
  }
}

BlobPtr write_piece_blob(Storage& storage, const PieceRows& piece) {
  if (piece.rows.Count() <= kInlineRows) {
    if (BlobPtr blob = write_inline(storage.blobs(), piece)) return blob;
  }
  return write_parquet_piece(storage.parquet(), storage.blobs(), piece);
}

std::unique_ptr<RowReader> read_piece(Storage& storage, const Piece& piece, const Types& layout,
                                      const PieceRequest& request) {
  if (piece.unwritten) return read_unwritten_piece(piece, request);
  if (piece.blob->ref().kind == BlobKind::kInline)
    return std::make_unique<InlineReader>(piece, layout, request);
  return read_parquet_piece(storage.parquet(), piece, layout, request);
}

}  // namespace deltaic::store
