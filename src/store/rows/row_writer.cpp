#include "store/rows/row_writer.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include "base/check.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::store {
namespace {

ObjectPtr get_for_writing(Transaction& transaction, ObjectId object, bool finds_rows) {
  transaction.prepare_to_write();
  fit_indexes(transaction, object, finds_rows);
  return transaction.get(object);
}

}  // namespace

RowWriter::RowWriter(Transaction& transaction, ObjectId object, bool finds_rows)
    : transaction_(transaction),
      object_(get_for_writing(transaction, object, finds_rows)),
      inserted_(transaction.storage(), *object_, object_->contents.position.next_row_id) {
  if (object_->is_on_shards())
    shards_ = transaction.storage().shards->write(transaction, object, std::nullopt);
}

void RowWriter::insert(Worker worker, duckdb::DataChunk& rows) {
  if (rows.size() == 0) return;
  if (shards_) return shards_->add({rows, insert_weights()});
  admit(rows);
  inserted_.add(worker, rows);
}

void RowWriter::insert(PieceWriter::Buffer& buffer, duckdb::DataChunk& rows) {
  if (rows.size() == 0) return;
  if (shards_) return shards_->add({rows, insert_weights()});
  admit(rows);
  inserted_.add(buffer, rows);
}

void RowWriter::admit(const duckdb::DataChunk& rows) {
  transaction_.check_interrupt();
  const std::vector<Column>& columns = object_->definition->columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].not_null && duckdb::VectorOperations::HasNull(rows.data[i]))
      throw ConflictError(object_->name() + ": " + columns[i].name + " cannot be NULL");
  }
  if (const auto column = time_column(*object_->definition);
      column && object_->category() == Category::kTable) {
    LatestTime times = no_times_;
    times.add(rows.data[*column]);
    const std::scoped_lock lock(mutex_);
    times_.add(times);
  }
}

void RowWriter::erase(std::span<const RowId> ids) {
  if (ids.empty()) return;
  if (object_->kind().is_append_only() && !expires_)
    throw ConflictError(object_->name() + " is append_only, so its rows cannot be updated or deleted");
  transaction_.check_interrupt();
  if (shards_) return shards_->erase(ids);
  const std::lock_guard lock(mutex_);
  for (const RowId id : ids) check(deleted_.insert(id), "a row was deleted twice");
}

WriteCounts RowWriter::finish(Repeats repeats) {
  if (shards_) return shards_->finish(repeats == Repeats::kSkip);
  std::vector<Piece> inserted = inserted_.finish();
  std::uint64_t new_ids = 0;
  for (const Piece& piece : inserted) new_ids += piece.rows;
  if (new_ids + deleted_.size() == 0) return {};

  const Position& start = object_->contents.position;
  Change change{
      start,
      {start.changed_rows + new_ids + deleted_.size(), start.next_row_id + static_cast<RowId>(new_ids)}};
  change.deleted = list_ids(deleted_, transaction_.blobs());
  const auto after = std::make_shared<Object>(*object_);
  Contents& contents = after->contents;
  for (Piece& piece : inserted) contents.segments.push_back({std::move(piece)});
  contents.rows += new_ids;
  contents.position = change.end;
  mark_dead(contents, deleted_, expires_ ? 0 : change.end.changed_rows, transaction_.blobs());
  const WriteCounts counts{new_ids - index_new_rows(transaction_, after, repeats == Repeats::kSkip),
                           deleted_.size()};
  if (!counts.changed()) return counts;

  record_change(transaction_, *object_, std::move(change), [&](Contents& stored) {
    stored.rows = contents.rows;
    stored.segments = std::move(contents.segments);
    stored.dead = std::move(contents.dead);
    stored.indexes = std::move(contents.indexes);
    advance_time(stored.timeline, contents.position.next_row_id);
  });
  return counts;
}

void RowWriter::advance_time(Timeline& timeline, RowId end_id) const {
  timeline.watermark = std::max(timeline.watermark, watermark_after(times_.latest, object_->kind().timing()));
  timeline.rows_ahead += times_.rows_ahead;
  if (times_.rows_ahead == 0) return;
  restrain(timeline, {object_->contents.position.next_row_id, end_id, times_.latest_tame},
           first_unread_row(transaction_, *object_));
}

void record_change(Transaction& transaction, const Object& object, Change change,
                   const std::function<void(Contents&)>& edit) {
  if (transaction.get(object.id)->contents.position != change.start)
    throw QueryError("one statement cannot change " + object.name() + " twice");
  transaction.edit_contents(object.id, [&](Contents& contents) {
    edit(contents);
    if (!object.kind().is_append_only() && change.has_deletes())
      contents.grows_since = change.end.changed_rows;
    contents.log(std::move(change));
  });
}

}  // namespace deltaic::store
