// The form of a piece that is a file of columns (see piece_format.hpp).
#pragma once

#include "store/rows/piece_format.hpp"

namespace deltaic::store {

std::unique_ptr<RowReader> read_column_piece(const Piece& piece, const Types& layout,
                                             const PieceRequest& request);

}  // namespace deltaic::store
