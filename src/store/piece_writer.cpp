#include "store/piece_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "store/piece_format.hpp"

namespace deltaic::store {
namespace {

/// Wide rows fill a piece sooner, which bounds the memory of a write.
constexpr std::size_t kPieceBytesInMemory = 32 << 20;

}  // namespace

PieceWriter::PieceWriter(Storage& storage, const Object& object, std::optional<RowId> first_new_id,
                         Observer observer)
    : storage_(storage),
      types_(object.contents.layouts->back()),
      layout_(object.contents.layouts->size() - 1),
      next_id_(first_new_id),
      observer_(std::move(observer)) {
  if (!first_new_id) types_.emplace_back(duckdb::LogicalType::BIGINT);
}

PieceWriter::~PieceWriter() {
  for (const auto& piece : pieces_) piece.wait();
}

void PieceWriter::add(Worker worker, duckdb::DataChunk& rows) {
  Buffer& buffer = buffers_.get(worker);
  if (!buffer.rows) {
    buffer.rows =
        duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types_);
    buffer.rows->InitializeAppend(buffer.state);
  }
  buffer.rows->Append(buffer.state, rows);
  // A collection takes room for a whole batch at once, so its size says little until it holds one.
  const std::uint64_t count = buffer.rows->Count();
  if (count >= kPieceRows || (count >= kBatchRows && buffer.rows->SizeInBytes() >= kPieceBytesInMemory)) {
    write_later(std::move(buffer.rows));
  }
}

void PieceWriter::write_later(duckdb::unique_ptr<duckdb::ColumnDataCollection> rows) {
  const std::lock_guard lock(mutex_);
  // The piece that last wrote as this worker must be done.
  const Worker worker = pieces_.size() % worker_count();
  if (pieces_.size() >= worker_count()) pieces_[pieces_.size() - worker_count()].get();
  const auto first_id = take_ids(rows->Count());
  pieces_.emplace_back(
      std::async(std::launch::async, [this, worker, first_id, held = std::move(rows)]() mutable {
        const auto released_on_return = std::move(held);
        return write(worker, *released_on_return, first_id);
      }));
}

std::optional<RowId> PieceWriter::take_ids(std::uint64_t count) {
  if (!next_id_) return std::nullopt;
  return std::exchange(*next_id_, *next_id_ + static_cast<RowId>(count));
}

std::vector<Piece> PieceWriter::finish() {
  duckdb::unique_ptr<duckdb::ColumnDataCollection> rest;
  buffers_.for_each([&](Worker /*worker*/, Buffer& buffer) {
    if (!buffer.rows) return;
    if (rest && rest->Count() + buffer.rows->Count() > kPieceRows) write_later(std::exchange(rest, nullptr));
    if (rest) buffer.rows->Combine(*rest);
    rest = std::move(buffer.rows);
  });
  if (rest && pieces_.empty()) return {write(0, *rest, take_ids(rest->Count()))};
  if (rest) write_later(std::move(rest));
  std::vector<Piece> pieces;
  pieces.reserve(pieces_.size());
  for (const auto& piece : pieces_) pieces.push_back(piece.get());
  return pieces;
}

Piece PieceWriter::write(Worker worker, const duckdb::ColumnDataCollection& rows,
                         std::optional<RowId> first_id) const {
  const PieceRows numbered{rows, first_id};
  Piece piece{.rows = rows.Count(), .first_row_id = std::numeric_limits<RowId>::max(), .layout = layout_};
  if (first_id) {
    piece.first_row_id = *first_id;
    piece.end_row_id = *first_id + static_cast<RowId>(piece.rows);
  }
  if (observer_ || !first_id) {
    numbered.for_each([&](const duckdb::DataChunk& chunk) {
      const auto* ids = duckdb::FlatVector::GetData<RowId>(chunk.data.back());
      const auto [least, greatest] = std::minmax_element(ids, ids + chunk.size());
      piece.first_row_id = std::min(piece.first_row_id, *least);
      piece.end_row_id = std::max(piece.end_row_id, *greatest + 1);
      if (observer_) observer_(worker, chunk, ids);
    });
  }
  piece.blob = write_piece_blob(storage_, numbered);
  return piece;
}

}  // namespace deltaic::store
