#include "store/rows/inline_piece.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/sizes.hpp"

namespace deltaic::store {
namespace {

class InlineReader final : public RowReader {
 public:
  InlineReader(const Piece& piece, const Types& layout, const PieceRequest& request)
      : blob_(piece.blob),
        encoded_(piece),
        layout_(layout),
        columns_(request.columns),
        row_ids_(request.row_ids),
        positions_(std::min(encoded_.size(), kBatchRows)) {
    Types types;
    for (const std::size_t column : columns_) types.push_back(layout[column]);
    if (row_ids_) types.emplace_back(duckdb::LogicalType::BIGINT);
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types, positions_.size());
  }

  duckdb::DataChunk* next() override {
    const std::size_t count = std::min(encoded_.size() - done_, kBatchRows);
    if (count == 0) return nullptr;
    for (std::size_t i = 0; i < count; ++i) positions_[i] = encoded_.start(done_ + i);
    if (done_ > 0) rows_.Reset();
    done_ += count;
    if (row_ids_) {
      decode_column(positions_.data(), count, rows_.data.back());
    } else {
      skip_column(positions_.data(), count, duckdb::LogicalType::BIGINT);
    }
    decode_columns(std::span(positions_).first(count), layout_, columns_, rows_);
    rows_.SetChildCardinality(count);
    return &rows_;
  }

 private:
  BlobPtr blob_;
  InlineRows encoded_;
  const Types& layout_;
  std::vector<std::size_t> columns_;
  bool row_ids_;

  std::vector<const char*> positions_;
  std::size_t done_ = 0;
  duckdb::DataChunk rows_;
};

}  // namespace

void decode_columns(std::span<const char*> positions, const Types& layout,
                    std::span<const std::size_t> columns, duckdb::DataChunk& out) {
  for (std::size_t wanted = 0, at = 0; wanted < columns.size(); ++wanted, ++at) {
    for (; at < columns[wanted]; ++at) skip_column(positions.data(), positions.size(), layout[at]);
    decode_column(positions.data(), positions.size(), out.data[wanted]);
  }
}

void InlineWriter::add(const InlineRows::Row& row) {
  const std::size_t most = used_ + kMaxIntegerBytes + row.columns.size();
  if (most > bytes_.size()) bytes_.resize(2 * most);
  starts_.push_back(static_cast<std::uint32_t>(used_));
  least_id_ = std::min(least_id_, row.id);
  greatest_id_ = std::max(greatest_id_, row.id);
  char* const start = bytes_.data();
  used_ = static_cast<std::size_t>(copy_bytes(encode_integer(start + used_, row.id), row.columns) - start);
}

Piece InlineWriter::finish(BlobSpace& space, std::size_t layout) {
  constexpr std::array<char, kDecodePadding> kPadding{};
  BlobWriter blob(space, BlobKind::kInline, SIZE_MAX);
  blob.append({bytes_.data(), used_});
  blob.append({kPadding.data(), kPadding.size()});
  blob.append({reinterpret_cast<const char*>(starts_.data()), starts_.size() * sizeof(std::uint32_t)});
  return {blob.finish(), rows(), least_id_, greatest_id_ + 1, layout};
}

BlobPtr write_inline_piece(BlobSpace& space, const PieceRows& piece) {
  RowEncoder encoder(exact_fields(piece.columns()));
  InlineWriter writer;
  piece.for_each([&](const duckdb::DataChunk& chunk) {
    encoder.encode(chunk);
    const auto* ids = duckdb::FlatVector::GetData<RowId>(chunk.data.back());
    for (std::size_t i = 0; i < chunk.size() && writer.bytes() <= sizes().inline_bytes; ++i)
      writer.add({ids[i], encoder.row(i)});
  });
  return writer.bytes() > sizes().inline_bytes ? nullptr : writer.finish(space, 0).blob;
}

std::unique_ptr<RowReader> read_inline_piece(const Piece& piece, const Types& layout,
                                             const PieceRequest& request) {
  return std::make_unique<InlineReader>(piece, layout, request);
}

}  // namespace deltaic::store
