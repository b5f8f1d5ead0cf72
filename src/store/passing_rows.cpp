#include "store/passing_rows.hpp"

#include "store/piece_writer.hpp"

namespace deltaic::store {
namespace {

class UnwrittenReader final : public RowReader {
 public:
  UnwrittenReader(const Piece& piece, PieceRequest request)
      : chunks_(piece.unwritten), request_(std::move(request)), next_id_(piece.first_row_id) {}

  duckdb::DataChunk* next() override {
    if (next_ == chunks_->size()) return nullptr;
    const duckdb::DataChunk& chunk = *(*chunks_)[next_++];
    rows_.data.clear();
    for (const std::size_t column : request_.columns)
      rows_.data.push_back(duckdb::Vector::Ref(chunk.data[column]));
    if (request_.row_ids) {
      duckdb::Vector& ids = rows_.data.emplace_back(duckdb::LogicalType::BIGINT, chunk.size());
      auto* first = duckdb::FlatVector::GetDataMutable<RowId>(ids);
      std::iota(first, first + chunk.size(), next_id_);
      duckdb::FlatVector::SetSize(ids, chunk.size());
    }
    rows_.SetCardinalityUnsafe(chunk.size());
    next_id_ += static_cast<RowId>(chunk.size());
    return &rows_;
  }

 private:
  std::shared_ptr<const Chunks> chunks_;
  PieceRequest request_;
  RowId next_id_;
  std::size_t next_ = 0;
  duckdb::DataChunk rows_;
};

/// The place that every reader has reached. None without readers.
std::optional<Position> read_by_all(const Transaction& transaction, ObjectId id) {
  std::optional<Position> least;
  for (const ObjectPtr& reader : transaction.readers_of(id)) {
    for (const InputCursor& cursor : reader->progress.cursors) {
      if (cursor.input == id && (!least || cursor.position.next_row_id < least->next_row_id))
        least = cursor.position;
    }
  }
  return least;
}

bool is_unwritten(const Segment& segment) { return segment.piece.unwritten != nullptr; }

}  // namespace

void append_passing_rows(Transaction& transaction, ObjectId table, std::vector<Chunks> parts) {
  transaction.edit_contents(table, [&](Contents& contents) {
    Change change{contents.position, contents.position};
    for (Chunks& chunks : parts) {
      Piece piece{.first_row_id = change.end.next_row_id, .layout = contents.layouts->size() - 1};
      for (const auto& chunk : chunks) piece.rows += chunk->size();
      if (piece.rows == 0) continue;
      piece.end_row_id = change.end.next_row_id += static_cast<RowId>(piece.rows);
      change.end.changed_rows += piece.rows;
      contents.rows += piece.rows;
      piece.unwritten = std::make_shared<const Chunks>(std::move(chunks));
      contents.segments.push_back({std::move(piece)});
    }
    contents.position = change.end;
    if (change.end != change.start) contents.uncommitted.push_back(std::make_shared<const Change>(change));
  });
}

void release_rows(Transaction& transaction, ObjectId id) {
  Object object = *transaction.get(id);
  Contents& contents = object.contents;
  const std::optional<Position> read = read_by_all(transaction, id);
  const auto dropped = std::erase_if(contents.segments, [&](const Segment& segment) {
    if (!read || segment.piece.end_row_id > read->next_row_id) return false;
    contents.rows -= segment.live_rows();
    return true;
  });
  if (dropped == 0 && std::ranges::none_of(contents.segments, is_unwritten)) return;
  if (dropped > 0) {
    contents.timeline.has_dropped_rows = true;
    contents.history_start = *read;
    contents.history_start_version = transaction.base().version + 1;
  }
  std::vector<Segment> written;
  for (const Segment& segment : contents.segments) {
    if (!is_unwritten(segment)) {
      written.push_back(segment);
      continue;
    }
    Object as_then = object;
    as_then.contents.layouts = std::make_shared<const std::vector<Types>>(
        contents.layouts->begin(),
        contents.layouts->begin() + static_cast<std::ptrdiff_t>(segment.piece.layout) + 1);
    PieceWriter writer(transaction.storage(), as_then, segment.piece.first_row_id);
    for (const auto& chunk : *segment.piece.unwritten) writer.add(0, *chunk);
    for (Piece& piece : writer.finish()) written.push_back({std::move(piece)});
  }
  contents.segments = std::move(written);
  transaction.edit_contents(id, [&](Contents& stored) { stored = std::move(contents); });
}

std::unique_ptr<RowReader> read_unwritten_piece(const Piece& piece, const PieceRequest& request) {
  return std::make_unique<UnwrittenReader>(piece, request);
}

}  // namespace deltaic::store
