// The Parquet form of a piece (see piece_format.hpp).
#pragma once

#include "store/files/parquet.hpp"
#include "store/rows/piece_format.hpp"

namespace deltaic::store {

BlobPtr write_parquet_piece(Parquet& parquet, BlobSpace& space, const PieceRows& piece);

std::unique_ptr<RowReader> read_parquet_piece(Parquet& parquet, const Piece& piece, const Types& layout,
                                              const PieceRequest& request);

}  // namespace deltaic::store
