// Reads the pieces that format 1 wrote as Parquet.
//
// A file has one row group, with columns `c0`, `c1`, ... and, unless the ids were counted, `_row_id`. A
// column is stored as what holds its bits: an integer of its width, a UUID for 128 bits, VARCHAR or BLOB.
// Floats are floats unless one is a NaN. A nested value is a BLOB of its row encoding.
#pragma once

#include "store/format_1/parquet.hpp"
#include "store/rows/piece_format.hpp"

namespace deltaic::store {

std::unique_ptr<RowReader> read_parquet_piece(Parquet& parquet, const Piece& piece, const Layout& layout,
                                              const PieceRequest& request);

}  // namespace deltaic::store
