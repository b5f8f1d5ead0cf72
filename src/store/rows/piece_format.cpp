#include "store/rows/piece_format.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "store/catalog/storage.hpp"
#include "store/rows/column_piece.hpp"
#include "store/rows/inline_piece.hpp"
#include "store/rows/passing_rows.hpp"

namespace deltaic::store {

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

std::unique_ptr<RowReader> read_piece(Storage& storage, const Piece& piece, const Layout& layout,
                                      const PieceRequest& request) {
  if (piece.unwritten) return read_unwritten_piece(piece, request);
  if (piece.blob->ref().kind == BlobKind::kInline) return read_inline_piece(piece, layout.types, request);
  if (piece.blob->ref().kind == BlobKind::kColumnFile) return read_column_piece(piece, layout.types, request);
  return storage.read_old_piece(piece, layout, request);
}

}  // namespace deltaic::store
