#include "store/rows/passing_rows.hpp"

#include <numeric>

#include "store/rows/changelog.hpp"
#include "store/rows/piece_writer.hpp"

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
  const bool has_all_rows = !transaction.get(id)->contents.timeline.has_dropped_rows;
  for (const ObjectPtr& reader : transaction.readers_of(id)) {
    // It is about to be rebuilt, and needs them all.
    if (has_all_rows && reader->kind().is<View>() && reader->progress.fingerprint == 0) return std::nullopt;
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
    if (change.end != change.start) contents.log(change);
  });
}

void write_passing_rows(Transaction& transaction, ObjectId id) {
  const ObjectPtr object = transaction.get(id);
  const std::vector<Segment>& segments = object->contents.segments;
  const auto first = std::ranges::find_if(segments, is_unwritten);
  if (first == segments.end()) return;
  const std::span<const Segment> unwritten(first, segments.end());
  std::vector<std::vector<Piece>> written(unwritten.size());
  parallel_for(unwritten.size(), unwritten.size() > 1, [&](Worker, std::size_t i) {
    const Piece& piece = unwritten[i].piece;
    const auto layouts = std::span(*object->contents.layouts).first(piece.layout + 1);
    Object as_then{.id = id, .definition = object->definition};
    as_then.contents.layouts = std::make_shared<const std::vector<Layout>>(layouts.begin(), layouts.end());
    PieceWriter writer(transaction.storage(), as_then, piece.first_row_id);
    for (const auto& chunk : *piece.unwritten) writer.add(0, *chunk);
    written[i] = writer.finish();
  });
  transaction.edit_contents(id, [&](Contents& contents) {
    contents.segments.resize(segments.size() - unwritten.size());
    for (std::vector<Piece>& pieces : written) {
      for (Piece& piece : pieces) contents.segments.push_back({std::move(piece)});
    }
  });
}

void release_rows(Transaction& transaction, ObjectId id) {
  const std::optional<Position> read = read_by_all(transaction, id);
  const auto is_read = [&](const Segment& segment) { return segment.piece.end_row_id <= read->next_row_id; };
  if (const ObjectPtr object = transaction.get(id);
      read && std::ranges::any_of(object->contents.segments, is_read)) {
    // A reader may have stopped inside a change, where no history can start.
    Position start = object->contents.history_start;
    for (const Change& change : changes_since(transaction, *object, start)) {
      if (change.end.changed_rows <= read->changed_rows) start = change.end;
    }
    transaction.edit_contents(id, [&](Contents& contents) {
      for (const Segment& segment : contents.segments)
        contents.rows -= is_read(segment) ? segment.live_rows() : 0;
      std::erase_if(contents.segments, is_read);
      contents.timeline.has_dropped_rows = true;
      contents.history_start = start;
      contents.history_start_version = transaction.base().version + 1;
    });
  }
  write_passing_rows(transaction, id);
}

std::unique_ptr<RowReader> read_unwritten_piece(const Piece& piece, const PieceRequest& request) {
  return std::make_unique<UnwrittenReader>(piece, request);
}

}  // namespace deltaic::store
