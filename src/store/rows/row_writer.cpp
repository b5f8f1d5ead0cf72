#include "store/rows/row_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/check.hpp"
#include "deltaic/error.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/key_check.hpp"

namespace deltaic::store {
namespace {

ObjectPtr get_for_writing(Transaction& transaction, ObjectId object) {
  transaction.prepare_to_write();
  return transaction.get(object);
}

}  // namespace

RowWriter::RowWriter(Transaction& transaction, ObjectId object, bool keep_locator)
    : transaction_(transaction),
      object_(get_for_writing(transaction, object)),
      format_(*object_->definition),
      locator_(object_->contents.locator),
      greatest_key_(object_->contents.greatest_key),
      added_(format_, transaction.blobs(), 1),
      removed_(format_, transaction.blobs(), -1),
      inserted_(transaction.storage(), *object_, object_->contents.position.next_row_id,
                [this](Worker worker, const duckdb::DataChunk& rows, const RowId* ids) {
                  if (locator_) added_.add(worker, rows, ids);
                }),
      deleted_(transaction.storage(), *object_, std::nullopt) {
  if (locator_ || !(keep_locator || format_.has_key())) return;
  locator_ = build_locator(transaction, *object_);
  if (format_.has_key()) greatest_key_ = check_keys(transaction, *object_, {.added = *locator_}).greatest_key;
}

void RowWriter::insert(Worker worker, duckdb::DataChunk& rows) {
  if (rows.size() == 0) return;
  transaction_.check_interrupt();
  check_not_null(rows);
  if (const auto column = time_column(*object_->definition);
      column && object_->category() == Category::kTable) {
    LatestTime times = no_times_;
    times.add(rows.data[*column]);
    const std::scoped_lock lock(mutex_);
    times_.add(times);
  }
  inserted_.add(worker, rows);
}

void RowWriter::check_not_null(const duckdb::DataChunk& rows) const {
  const std::vector<Column>& columns = object_->definition->columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].not_null && duckdb::VectorOperations::HasNull(rows.data[i])) {
      throw ConflictError(object_->name() + ": " + columns[i].name + " cannot be NULL");
    }
  }
}

void RowWriter::erase(Worker worker, duckdb::DataChunk& rows) {
  if (rows.size() == 0) return;
  if (object_->kind().is_append_only() && !expires_) {
    throw ConflictError(object_->name() + " is append_only, so its rows cannot be updated or deleted");
  }
  transaction_.check_interrupt();
  rows.data.back().Flatten();
  const auto* ids = duckdb::FlatVector::GetData<RowId>(rows.data.back());
  {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < rows.size(); ++i)
      check(deleted_ids_.insert(ids[i]), "a row was deleted twice");
  }
  if (locator_) removed_.add(worker, rows, ids);
  deleted_.add(worker, rows);
}

WriteCounts RowWriter::finish(Repeats repeats) {
  std::vector<Piece> inserted;
  Change change{.start = object_->contents.position};
  parallel_for(2, deleted_ids_.size() >= kRowsWorthAThread, [&](Worker, std::size_t task) {
    (task == 0 ? inserted : change.deleted) = (task == 0 ? inserted_ : deleted_).finish();
  });
  std::uint64_t new_ids = 0;
  for (const Piece& piece : inserted) new_ids += piece.rows;

  KeyCheck keys{.greatest_key = greatest_key_};
  if (locator_) {
    const Index added = added_.finish();
    locator_->add(removed_.finish());
    if (format_.has_key()) {
      keys = check_keys(transaction_, *object_, {added, *locator_, greatest_key_, repeats == Repeats::kSkip});
    }
    locator_->add(added);
    locator_->add(keys.skipped_entries);
  }
  const WriteCounts counts{new_ids - keys.skipped_ids.size(), deleted_ids_.size()};
  if (!counts.changed()) return counts;
  change.end = {change.start.changed_rows + new_ids + counts.deleted,
                change.start.next_row_id + static_cast<RowId>(new_ids)};
  record_change(transaction_, *object_, std::move(change), [&](Contents& contents) {
    for (const Piece& piece : inserted) contents.segments.push_back({piece});
    contents.rows += new_ids;
    // A skipped row is dead from the start, and in no change, so no reader ever sees it.
    mark_dead(contents, keys.skipped_ids, transaction_.blobs());
    mark_dead(contents, deleted_ids_, transaction_.blobs());
    if (locator_ && contents.rows == 0) locator_->runs.clear();
    contents.locator = std::move(locator_);
    contents.greatest_key = std::move(keys.greatest_key);
    Timeline& timeline = contents.timeline;
    timeline.watermark =
        std::max(timeline.watermark, watermark_after(times_.latest, object_->kind().timing()));
    timeline.rows_ahead += times_.rows_ahead;
    if (times_.rows_ahead == 0) return;
    const RowId first = object_->contents.position.next_row_id;
    restrain(timeline, {first, first + static_cast<RowId>(new_ids), times_.latest_tame},
             first_unread_row(transaction_, *object_));
  });
  return counts;
}

void record_change(Transaction& transaction, const Object& object, Change change,
                   const std::function<void(Contents&)>& edit) {
  if (transaction.get(object.id)->contents.position != change.start)
    throw QueryError("one statement cannot change " + object.name() + " twice");
  transaction.edit_contents(object.id, [&](Contents& contents) {
    edit(contents);
    if (!object.kind().is_append_only() && !change.deleted.empty())
      contents.grows_since = change.end.changed_rows;
    contents.log(std::move(change));
  });
}

void change_key(Transaction& transaction, ObjectId object, std::vector<std::size_t> key) {
  if (transaction.get(object)->definition->primary_key == key) return;
  transaction.edit_definition(object,
                              [&](Definition& definition) { definition.primary_key = std::move(key); });
  transaction.edit_contents(object, [](Contents& contents) { contents.locator.reset(); });
  transaction.invalidate_readers(object);
  RowWriter(transaction, object).finish();
}

}  // namespace deltaic::store
