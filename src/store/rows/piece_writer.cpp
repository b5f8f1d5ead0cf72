#include "store/rows/piece_writer.hpp"

#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/limits.hpp"
#include "base/sizes.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/inline_piece.hpp"
#include "store/rows/piece_format.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

/// Wide rows fill a piece sooner, which bounds the memory of a write.
constexpr std::size_t kPieceBytesInMemory = 32 << 20;

/// A collection costs more to set up than so many rows cost to write.
constexpr std::size_t kFewRows = 64;

constexpr std::size_t kLeastPieceBytesInMemory = 2 << 20;
/// A lane has one piece that fills and one that is being written, and each may have several times its
/// size in buffers.
constexpr std::size_t kPiecesInALane = 6;

/// How many bytes of pieces may be filling. Their lanes then take a quarter of the limit.
std::uint64_t filling_bytes(const MemoryBudget& memory) { return memory.limit() / (4 * kPiecesInALane); }

void check_row_sizes(const duckdb::DataChunk& rows, const std::string& object) {
  RowEncoder encoder(exact_fields(rows.ColumnCount()));
  encoder.encode(rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (encoder.row(i).size() <= limits::kRowBytes) continue;
    throw InputError(object + ": a row of " + std::to_string(encoder.row(i).size() >> 20) +
                     " MiB is over the limit of " + std::to_string(limits::kRowBytes >> 20) +
                     " MiB; keep such values in files, and store their paths");
  }
}

}  // namespace

PieceWriter::PieceWriter(Storage& storage, const Object& object, std::optional<RowId> first_new_id,
                         Observer observer)
    : storage_(storage),
      name_(object.name()),
      types_(object.contents.layouts->back()),
      layout_(object.contents.layouts->size() - 1),
      next_id_(first_new_id),
      observer_(std::move(observer)),
      piece_bytes_(std::clamp<std::uint64_t>(filling_bytes(storage.blobs().memory()),
                                             kLeastPieceBytesInMemory, kPieceBytesInMemory)),
      lanes_(static_cast<unsigned>(std::clamp<std::uint64_t>(
          filling_bytes(storage.blobs().memory()) / piece_bytes_, 1, worker_count()))),
      claim_(storage.blobs().memory()) {
  if (!first_new_id) types_.emplace_back(duckdb::LogicalType::BIGINT);
}

PieceWriter::~PieceWriter() {
  for (const auto& piece : pieces_) piece.wait();
}

void PieceWriter::add(Worker worker, duckdb::DataChunk& rows) {
  std::unique_lock sharing(sharing_, std::defer_lock);
  if (lanes_ < worker_count()) sharing.lock();
  Buffer& buffer = buffers_.get(worker % lanes_);
  if (rows.size() <= kFewRows && !has_rows_.exchange(true)) {
    buffer.few.Initialize(duckdb::Allocator::DefaultAllocator(), types_, rows.size());
    return rows.Copy(buffer.few);
  }
  has_rows_ = true;
  collect_few(buffer);
  collect(buffer, rows);
}

void PieceWriter::collect_few(Buffer& buffer) {
  if (buffer.few.size() == 0) return;
  collect(buffer, buffer.few);
  buffer.few.Destroy();
}

void PieceWriter::collect(Buffer& buffer, duckdb::DataChunk& rows) {
  if (!buffer.rows) {
    buffer.rows =
        duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types_);
    buffer.rows->InitializeAppend(buffer.state);
  }
  buffer.rows->Append(buffer.state, rows);
  const std::size_t bytes = buffer.rows->SizeInBytes();
  if (bytes > limits::kRowBytes) check_row_sizes(rows, name_);
  // A collection takes room for a whole batch at once, so its size says little until it holds one.
  const std::uint64_t count = buffer.rows->Count();
  if (count >= sizes().piece_rows || (count >= kBatchRows && bytes >= piece_bytes_)) {
    write_later(std::move(buffer.rows), true);
  }
}

void PieceWriter::write_later(duckdb::unique_ptr<duckdb::ColumnDataCollection> rows, bool is_full) {
  const std::lock_guard lock(mutex_);
  // Writing goes on with or without the claim, which only makes others spill sooner.
  claim_.grow_to(kPiecesInALane * lanes_ * std::min<std::size_t>(rows->SizeInBytes(), piece_bytes_));
  // The piece that last wrote as this worker must be done.
  const Worker worker = pieces_.size() % lanes_;
  if (pieces_.size() >= lanes_) pieces_[pieces_.size() - lanes_].get();
  const auto first_id = take_ids(rows->Count());
  pieces_.emplace_back(
      std::async(std::launch::async, [this, worker, first_id, is_full, held = std::move(rows)]() mutable {
        const auto released_on_return = std::move(held);
        Piece piece = write(worker, *released_on_return, first_id, false);
        piece.is_full = is_full;
        return piece;
      }));
}

std::optional<RowId> PieceWriter::take_ids(std::uint64_t count) {
  if (!next_id_) return std::nullopt;
  return std::exchange(*next_id_, *next_id_ + static_cast<RowId>(count));
}

std::vector<Piece> PieceWriter::finish() {
  Buffer* only = nullptr;
  std::size_t used = 0;
  buffers_.for_each([&](Worker /*worker*/, Buffer& buffer) { only = used++ == 0 ? &buffer : nullptr; });
  if (const auto piece = only != nullptr ? write_few(only->few) : std::nullopt) return {*piece};

  duckdb::unique_ptr<duckdb::ColumnDataCollection> rest;
  buffers_.for_each([&](Worker /*worker*/, Buffer& buffer) {
    collect_few(buffer);
    if (!buffer.rows) return;
    if (rest && rest->Count() + buffer.rows->Count() > sizes().piece_rows)
      write_later(std::exchange(rest, nullptr));
    if (rest) buffer.rows->Combine(*rest);
    rest = std::move(buffer.rows);
  });
  if (rest && pieces_.empty())
    return {write(0, *rest, take_ids(rest->Count()), rest->Count() >= kRowsWorthAThread)};
  if (rest) write_later(std::move(rest));
  std::vector<Piece> pieces;
  pieces.reserve(pieces_.size());
  for (const auto& piece : pieces_) pieces.push_back(piece.get());
  return pieces;
}

std::optional<Piece> PieceWriter::write_few(const duckdb::DataChunk& rows) const {
  if (rows.size() == 0 || rows.size() > sizes().inline_rows) return std::nullopt;
  duckdb::DataChunk numbered;
  for (const duckdb::Vector& column : rows.data) numbered.data.push_back(duckdb::Vector::Ref(column));
  if (next_id_) {
    duckdb::Vector& ids = numbered.data.emplace_back(duckdb::LogicalType::BIGINT, rows.size());
    RowId* const first = duckdb::FlatVector::GetDataMutable<RowId>(ids);
    std::iota(first, first + rows.size(), *next_id_);
  }
  numbered.SetChildCardinality(rows.size());
  const auto* ids = duckdb::FlatVector::GetData<RowId>(numbered.data.back());
  RowEncoder encoder(exact_fields(numbered.ColumnCount() - 1));
  encoder.encode(numbered);
  InlineWriter writer;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (writer.bytes() + encoder.row(i).size() > sizes().inline_bytes) return std::nullopt;
    writer.add({ids[i], encoder.row(i)});
  }
  if (observer_) observer_(0, numbered, ids);
  return writer.finish(storage_.blobs(), layout_);
}

Piece PieceWriter::write(Worker worker, const duckdb::ColumnDataCollection& rows,
                         std::optional<RowId> first_id, bool spread) const {
  const PieceRows numbered{rows, first_id};
  Piece piece{.rows = rows.Count(), .first_row_id = std::numeric_limits<RowId>::max(), .layout = layout_};
  if (first_id) {
    piece.first_row_id = *first_id;
    piece.end_row_id = *first_id + static_cast<RowId>(piece.rows);
  }
  const auto observe = [&] {
    numbered.for_each([&](const duckdb::DataChunk& chunk) {
      const auto* ids = duckdb::FlatVector::GetData<RowId>(chunk.data.back());
      if (observer_) observer_(worker, chunk, ids);
      if (first_id) return;
      const auto [least, greatest] = std::minmax_element(ids, ids + chunk.size());
      piece.first_row_id = std::min(piece.first_row_id, *least);
      piece.end_row_id = std::max(piece.end_row_id, *greatest + 1);
    });
  };
  parallel_for(observer_ || !first_id ? 2 : 1, spread, [&](Worker, std::size_t task) {
    if (task == 1) return observe();
    piece.blob = write_piece_blob(storage_.blobs(), numbered);
  });
  return piece;
}

}  // namespace deltaic::store
