// When small pieces are worth folding into one.
#pragma once

#include "base/sizes.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::store {

/// A piece with this many rows or bytes is read at full speed, and is not folded into another.
inline std::uint64_t large_piece_rows() { return sizes().piece_rows / 8; }
inline constexpr std::uint64_t kLargePieceBytes = 4 << 20;

/// So many of its rows count.
inline bool is_large(const Piece& piece, std::uint64_t rows) {
  return rows >= large_piece_rows() || piece.blob->size() >= kLargePieceBytes ||
         (piece.is_full && 2 * rows > piece.rows);
}

inline bool has_dropped_column(const Contents& contents, const Piece& piece) {
  return !std::ranges::includes(contents.layout().ids, contents.layouts->at(piece.layout).ids);
}

/// Some small pieces.
class Fold {
 public:
  void add(const Piece& piece, std::uint64_t rows) {
    ++pieces_;
    rows_ += rows;
    largest_ = std::max(largest_, rows);
    bytes_ += piece.blob->size();
  }

  std::uint64_t rows() const { return rows_; }
  std::uint64_t bytes() const { return bytes_; }

  bool is_due() const {
    // A fold must give this many times the largest, so that a row is rewritten a few times in all.
    constexpr std::uint64_t kGrowth = 8;
    // Waiting for more would make one commit very slow.
    const std::uint64_t enough = 2 * large_piece_rows();
    const bool is_small_file = rows_ > sizes().inline_rows && rows_ < enough && bytes_ < kLargePieceBytes;
    return pieces_ >= (is_small_file ? 4 : 1) * sizes().segments_folded &&
           rows_ >= std::min(kGrowth * largest_, enough);
  }

 private:
  std::uint64_t pieces_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t largest_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace deltaic::store
