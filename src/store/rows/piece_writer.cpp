#include "store/rows/piece_writer.hpp"

#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/limits.hpp"
#include "base/sizes.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/columns/column_file.hpp"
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

PieceWriter::PieceWriter(Storage& storage, const Object& object, std::optional<RowId> first_new_id)
    : storage_(storage),
      name_(object.name()),
      types_(object.contents.layout().types),
      layout_(object.contents.layouts->size() - 1),
      first_id_(first_new_id),
      piece_bytes_(std::clamp<std::uint64_t>(filling_bytes(storage.blobs().memory()),
                                             kLeastPieceBytesInMemory, kPieceBytesInMemory)),
      lanes_(static_cast<unsigned>(std::clamp<std::uint64_t>(
          filling_bytes(storage.blobs().memory()) / piece_bytes_, 1, worker_count()))),
      claim_(storage.blobs().memory()) {
  if (!first_new_id) types_.emplace_back(duckdb::LogicalType::BIGINT);
}

PieceWriter::~PieceWriter() {
  for (const auto& piece : writing_) piece.wait();
}

void PieceWriter::add(Worker worker, duckdb::DataChunk& rows) {
  std::unique_lock sharing(sharing_, std::defer_lock);
  if (lanes_ < worker_count()) sharing.lock();
  Buffer& buffer = buffers_.get(worker % lanes_);
  if (rows.size() <= kFewRows && !has_rows_.exchange(true)) {
    few_.Initialize(duckdb::Allocator::DefaultAllocator(), types_, rows.size());
    rows.Copy(few_);
    owner_of_few_ = &buffer;
    return;
  }
  if (Buffer* own = &buffer; owner_of_few_.compare_exchange_strong(own, nullptr)) add(buffer, few_);
  add(buffer, rows);
}

void PieceWriter::add(Buffer& buffer, duckdb::DataChunk& rows) {
  has_rows_ = true;
  if (!buffer.rows_) {
    buffer.rows_ =
        duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types_);
    buffer.rows_->InitializeAppend(buffer.state_);
  }
  buffer.rows_->Append(buffer.state_, rows);
  if (buffer.rows_->SizeInBytes() > limits::kRowBytes) check_row_sizes(rows, name_);
  if (!is_full(*buffer.rows_)) return;
  const std::lock_guard lock(mutex_);
  write_later(take(buffer), std::nullopt, true);
}

void PieceWriter::pass(Buffer& buffer, std::uint64_t next_turn, std::uint64_t earliest_turn) {
  const std::lock_guard lock(mutex_);
  if (buffer.rows_) {
    Stretch& stretch = take(buffer);
    if (is_full(*stretch.held, 3) || held_bytes_ > piece_bytes_) write_later(stretch, std::nullopt, false);
  }
  buffer.turn_ = next_turn;
  join_held(earliest_turn);
}

/// Whether they are at least that part of a piece. A collection takes room for a whole batch at once, so its
/// size says little until it holds one.
bool PieceWriter::is_full(const duckdb::ColumnDataCollection& rows, std::uint64_t share) const {
  return share * rows.Count() >= sizes().piece_rows ||
         (rows.Count() >= kBatchRows && share * rows.SizeInBytes() >= piece_bytes_);
}

PieceWriter::Stretch& PieceWriter::take(Buffer& buffer) {
  held_bytes_ += buffer.rows_->SizeInBytes();
  return stretches_.emplace(buffer.turn_, Stretch{buffer.rows_->Count(), std::move(buffer.rows_)})->second;
}

void PieceWriter::join_held(std::uint64_t below_turn) {
  if (below_turn <= joined_below_) return;
  auto at = stretches_.lower_bound(std::exchange(joined_below_, below_turn));
  if (at == stretches_.end()) return;
  if (at != stretches_.begin()) --at;
  for (auto next = std::next(at); next != stretches_.end() && next->first < below_turn;
       next = std::next(at)) {
    Stretch& stretch = at->second;
    if (!stretch.held || !next->second.held) {
      at = next;
      continue;
    }
    held_bytes_ -= stretch.held->SizeInBytes() + next->second.held->SizeInBytes();
    for (duckdb::DataChunk& rows : next->second.held->Chunks()) stretch.held->Append(rows);
    held_bytes_ += stretch.held->SizeInBytes();
    stretch.count = stretch.held->Count();
    stretches_.erase(next);
    if (is_full(*stretch.held, 2)) write_later(stretch, std::nullopt, false);
  }
}

void PieceWriter::write_later(Stretch& stretch, std::optional<RowId> first_id, bool was_cut) {
  const std::size_t bytes = stretch.held->SizeInBytes();
  held_bytes_ -= bytes;
  // Writing goes on with or without the claim, which only makes others spill sooner.
  claim_.grow_to(kPiecesInALane * lanes_ * std::min(bytes, piece_bytes_));
  for (; writing_.size() >= lanes_; writing_.pop_front()) writing_.front().get();
  stretch.written = writing_.emplace_back(
      std::async(std::launch::async, [this, first_id, was_cut, held = std::move(stretch.held)]() mutable {
        const Rows released_on_return = std::move(held);
        Piece piece = write(*released_on_return, first_id);
        piece.is_full = was_cut;
        return piece;
      }));
}

std::vector<Piece> PieceWriter::finish() {
  if (Buffer* owner = owner_of_few_.exchange(nullptr)) {
    bool is_alone = stretches_.empty();
    buffers_.for_each([&](Worker /*worker*/, const Buffer& buffer) { is_alone &= !buffer.rows_; });
    if (const auto piece = is_alone ? write_few() : std::nullopt) return {*piece};
    add(*owner, few_);
  }
  const std::lock_guard lock(mutex_);
  buffers_.for_each([&](Worker /*worker*/, Buffer& buffer) {
    if (buffer.rows_) take(buffer);
  });
  joined_below_ = 0;
  join_held(UINT64_MAX);
  if (stretches_.size() == 1 && stretches_.begin()->second.held)
    return {write(*stretches_.begin()->second.held, first_id_)};

  const auto for_each_stretch = [&](const auto& visit) {
    std::optional<RowId> next_id = first_id_;
    for (auto& [turn, stretch] : stretches_) {
      visit(stretch, next_id);
      if (next_id) *next_id += static_cast<RowId>(stretch.count);
    }
  };
  for_each_stretch([&](Stretch& stretch, std::optional<RowId> first_id) {
    if (stretch.held) write_later(stretch, first_id, false);
  });
  std::vector<Piece> pieces;
  for_each_stretch([&](const Stretch& stretch, std::optional<RowId> first_id) {
    Piece& piece = pieces.emplace_back(stretch.written.get());
    if (!first_id) return;
    piece.first_row_id = *first_id;
    piece.end_row_id = *first_id + static_cast<RowId>(piece.rows);
  });
  return pieces;
}

std::optional<Piece> PieceWriter::write_few() const {
  if (few_.size() > sizes().inline_rows) return std::nullopt;
  RowEncoder encoder(exact_fields(few_.ColumnCount() - (first_id_ ? 0 : 1)));
  encoder.encode(few_);
  InlineWriter writer;
  for (std::size_t i = 0; i < few_.size(); ++i) {
    if (writer.bytes() + encoder.row(i).size() > sizes().inline_bytes) return std::nullopt;
    const RowId id = first_id_ ? *first_id_ + static_cast<RowId>(i)
                               : duckdb::FlatVector::GetData<RowId>(few_.data.back())[i];
    writer.add({id, encoder.row(i)});
  }
  return writer.finish(storage_.blobs(), layout_);
}

Piece PieceWriter::write(const duckdb::ColumnDataCollection& rows, std::optional<RowId> first_id) const {
  const PieceRows numbered{rows, first_id};
  Piece piece{.rows = rows.Count(), .first_row_id = first_id.value_or(INT64_MAX), .layout = layout_};
  if (first_id) piece.end_row_id = *first_id + static_cast<RowId>(piece.rows);
  if (!first_id_) {
    for (duckdb::DataChunk& chunk : rows.Chunks({rows.ColumnCount() - 1})) {
      chunk.Flatten();
      const auto [least, greatest] =
          std::ranges::minmax(std::span(duckdb::FlatVector::GetData<RowId>(chunk.data[0]), chunk.size()));
      piece.first_row_id = std::min(piece.first_row_id, least);
      piece.end_row_id = std::max(piece.end_row_id, greatest + 1);
    }
  }
  if (rows.Count() <= sizes().inline_rows && (first_id || !first_id_))
    piece.blob = write_inline_piece(storage_.blobs(), numbered);
  if (!piece.blob) piece.blob = write_column_file(storage_.blobs(), rows);
  return piece;
}

}  // namespace deltaic::store
