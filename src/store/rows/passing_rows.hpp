// `keep_rows = false`. The rows of such an object leave without a change, so no reader sees a delete. Those
// that every reader takes within the statement that added them are never written at all.
#pragma once

#include "store/catalog/transaction.hpp"
#include "store/rows/piece_format.hpp"

namespace deltaic::store {

/// Appends rows to a table without a key. Each part becomes a piece that stays in memory, so call one of
/// the next two before the statement ends. Nothing is checked, and the watermark stays.
void append_passing_rows(Transaction& transaction, ObjectId table, std::vector<Chunks> parts);

/// Writes those pieces, on all cores.
void write_passing_rows(Transaction& transaction, ObjectId id);
/// Drops the pieces that every reader has read, if there is a reader, and writes the others.
void release_rows(Transaction& transaction, ObjectId id);

std::unique_ptr<RowReader> read_unwritten_piece(const Piece& piece, const PieceRequest& request);

}  // namespace deltaic::store
