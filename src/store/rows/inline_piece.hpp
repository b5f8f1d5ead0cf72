// An inline piece: each row as its id and then its columns, in the row encoding; 16 zero bytes; a u32 for the
// start of each row.
#pragma once

#include "store/rows/piece_format.hpp"
#include "zset/encoding.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::store {

/// A view of the rows of an inline piece.
class InlineRows {
 public:
  struct Row {
    RowId id;
    std::string_view columns;
  };

  explicit InlineRows(const Piece& piece)
      : count_(piece.rows),
        data_(piece.blob->read(0, piece.blob->size())),
        starts_(data_ + piece.blob->size() - count_ * sizeof(std::uint32_t)) {}

  std::size_t size() const { return count_; }
  const char* start(std::size_t i) const {
    return data_ + load<std::uint32_t>(starts_ + i * sizeof(std::uint32_t));
  }
  Row operator[](std::size_t i) const {
    const char* in = start(i);
    const RowId id = decode_integer(in);
    return {id, {in, i + 1 < count_ ? start(i + 1) : starts_ - kDecodePadding}};
  }

 private:
  std::size_t count_;
  const char* data_;
  const char* starts_;
};

/// Makes an inline piece of rows that are encoded already.
class InlineWriter {
 public:
  void add(const InlineRows::Row& row);
  std::size_t rows() const { return starts_.size(); }
  std::size_t bytes() const { return used_; }
  /// Call once, if there are rows.
  Piece finish(BlobSpace& space, std::size_t layout);

 private:
  std::string bytes_;
  std::size_t used_ = 0;
  std::vector<std::uint32_t> starts_;
  RowId least_id_ = INT64_MAX;
  RowId greatest_id_ = 0;
};

/// Decodes some ascending `columns` of the rows whose first columns are at these positions.
void decode_columns(std::span<const char*> positions, const Types& layout,
                    std::span<const std::size_t> columns, duckdb::DataChunk& out);

/// Null if the rows are too large.
BlobPtr write_inline_piece(BlobSpace& space, const PieceRows& piece);

std::unique_ptr<RowReader> read_inline_piece(const Piece& piece, const Types& layout,
                                             const PieceRequest& request);

}  // namespace deltaic::store
