#include "store/upkeep/history.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <numeric>
#include "base/sizes.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/piece_writer.hpp"
#include "store/upkeep/folding.hpp"

namespace deltaic::store {
namespace {

std::vector<std::size_t> columns_and_id(const Object& object) {
  std::vector<std::size_t> columns = all_columns(object);
  columns.push_back(kRowIdColumn);
  return columns;
}

const RowId* ids_in(duckdb::DataChunk& rows) {
  rows.data.back().Flatten();
  return duckdb::FlatVector::GetData<RowId>(rows.data.back());
}

/// The pieces' rows that are `kept`, in the order of their ids. They are few enough to be held at once.
void rewrite(const Transaction& transaction, const ObjectPtr& object, std::span<const HistoryPiece> pieces,
             const std::function<bool(RowId)>& kept, std::vector<HistoryPiece>& history) {
  Scan scan(transaction, object, columns_and_id(*object));
  for (const HistoryPiece& past : pieces) scan.add_piece(past.piece);
  duckdb::DataChunk all;
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    if (all.ColumnCount() == 0)
      all.Initialize(duckdb::Allocator::DefaultAllocator(), rows.GetTypes(), scan.rows());
    all.Append(rows);
  });
  const RowId* ids = ids_in(all);
  std::vector<duckdb::sel_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](duckdb::sel_t row) { return !kept(ids[row]); });
  std::ranges::sort(order, {}, [&](duckdb::sel_t row) { return ids[row]; });

  PieceWriter writer(transaction.storage(), *object, std::nullopt);
  for (std::size_t first = 0; first < order.size(); first += kBatchRows) {
    const std::size_t count = std::min(kBatchRows, order.size() - first);
    duckdb::DataChunk rows;
    rows.Initialize(duckdb::Allocator::DefaultAllocator(), all.GetTypes(), count);
    all.Copy(rows, duckdb::SelectionVector(order.data() + first, count), count);
    writer.add(0, rows);
  }
  const std::uint64_t first_death =
      std::ranges::min_element(pieces, {}, &HistoryPiece::first_death)->first_death;
  const std::uint64_t last_death =
      std::ranges::max_element(pieces, {}, &HistoryPiece::last_death)->last_death;
  for (Piece& piece : writer.finish()) {
    history.push_back({std::move(piece),
                       std::max(first_death, object->contents.history_start.changed_rows + 1), last_death});
  }
}

}  // namespace

void keep_for_history(const Transaction& transaction, const ObjectPtr& object,
                      std::span<const Segment> segments, std::vector<HistoryPiece>& history) {
  const Contents& contents = object->contents;
  std::optional<PieceWriter> writer;
  HistoryPiece all{.first_death = UINT64_MAX};
  std::vector<RowId> ids;
  const auto write_ids = [&] {
    if (ids.empty()) return;
    if (!writer) writer.emplace(transaction.storage(), *object, std::nullopt);
    Scan scan(transaction, object, columns_and_id(*object));
    scan.add_dead_rows(std::exchange(ids, {}));
    scan.read_in_order([&](duckdb::DataChunk& rows) { writer->add(0, rows); });
  };

  for (const Segment& segment : segments) {
    if (segment.dead_rows == 0) continue;
    HistoryPiece own{segment.piece, UINT64_MAX};
    const std::size_t earlier = ids.size();
    DeadRowCursor dead(contents.dead, own.piece.first_row_id);
    for (RowId id = dead.at_or_after(own.piece.first_row_id); id < own.piece.end_row_id;
         id = dead.at_or_after(id + 1)) {
      if (dead.death() <= contents.history_start.changed_rows) continue;
      ids.push_back(id);
      own.first_death = std::min(own.first_death, dead.death());
      own.last_death = std::max(own.last_death, dead.death());
    }
    if (ids.size() - earlier == own.piece.rows &&
        (segments.size() == 1 || is_large(own.piece, own.piece.rows))) {
      ids.resize(earlier);
      history.push_back(own);
      continue;
    }
    all.first_death = std::min(all.first_death, own.first_death);
    all.last_death = std::max(all.last_death, own.last_death);
    if (ids.size() >= sizes().piece_rows) write_ids();
  }
  write_ids();
  for (Piece& piece : writer ? writer->finish() : std::vector<Piece>())
    history.push_back({std::move(piece), all.first_death, all.last_death});
}

void drop_old_history(Contents& contents) {
  std::erase_if(contents.history, [&](const HistoryPiece& past) {
    return past.last_death <= contents.history_start.changed_rows;
  });
}

void fold_history(const Transaction& transaction, Object& object) {
  std::vector<HistoryPiece>& history = object.contents.history;
  const auto is_done = [](const HistoryPiece& past) { return is_large(past.piece, past.piece.rows); };
  if (std::cmp_less(std::ranges::count_if(history, std::not_fn(is_done)), sizes().segments_folded)) return;

  const auto small = std::ranges::stable_partition(history, is_done);
  std::ranges::stable_sort(small, std::greater(), [](const HistoryPiece& past) { return past.piece.rows; });
  Fold fold;
  auto first = history.end();
  for (auto at = history.end(); at != small.begin() && fold.bytes() < 8 * kLargePieceBytes;) {
    --at;
    fold.add(at->piece, at->piece.rows);
    if (fold.is_due() || fold.bytes() >= 2 * kLargePieceBytes) first = at;
  }
  if (first == history.end()) return;
  const std::vector<HistoryPiece> folded(first, history.end());
  history.erase(first, history.end());
  rewrite(transaction, std::make_shared<const Object>(object), folded, [](RowId) { return true; }, history);
}

void purge_history(const Transaction& transaction, Object& object) {
  const auto before = std::make_shared<const Object>(object);
  const Contents& contents = before->contents;
  const auto has_outlived = [&](const HistoryPiece& past) {
    return past.first_death <= contents.history_start.changed_rows;
  };
  RowIdSet needed;
  if (std::ranges::any_of(contents.history, has_outlived)) {
    for (const Change& change : changes_since(transaction, *before, contents.history_start)) {
      std::vector<RowId> ids;
      for (const IdList& list : change.deleted) read_ids(list, 0, INT64_MAX, ids);
      for (const RowId id : ids) needed.insert(id);
    }
  }
  object.contents.history.clear();
  for (const HistoryPiece& past : contents.history) {
    if (has_outlived(past) || has_dropped_column(contents, past.piece)) {
      rewrite(
          transaction, before, {&past, 1},
          [&](RowId id) { return !has_outlived(past) || needed.contains(id); }, object.contents.history);
    } else {
      object.contents.history.push_back(past);
    }
  }
}

void rewrite_taken_rows(Transaction& transaction, ObjectId id, const std::function<bool(const Piece&)>& due,
                        std::vector<RewrittenChange>& rewritten) {
  const ObjectPtr object = transaction.get(id);
  const auto rewrite_change = [&](const Change& change) {
    Scan scan(transaction, object, columns_and_id(*object));
    for (const Piece& piece : change.taken) scan.add_piece(piece);
    PieceWriter writer(transaction.storage(), *object, std::nullopt);
    scan.read_in_order([&](duckdb::DataChunk& rows) {
      transaction.client().rows_read += rows.size();
      writer.add(0, rows);
    });
    rewritten.emplace_back(RewrittenChange{id, change, change}).after.taken = writer.finish();
  };

  std::vector<Change> changes;
  transaction.storage().journal().visit_changes(id, object->contents.history_start.changed_rows,
                                                object->contents.position.changed_rows,
                                                [&](const Change& change) {
                                                  if (std::ranges::any_of(change.taken, due))
                                                    changes.push_back(change);
                                                  return true;
                                                });
  std::ranges::for_each(changes, rewrite_change);
  transaction.edit_contents(id, [](Contents&) {});
}

std::vector<RewrittenChange> rewrite_without_dropped_columns(Transaction& transaction) {
  const bool has_older_readers = transaction.storage().journal().has_older_readers();
  std::vector<RewrittenChange> rewritten;
  const Transaction::Savepoint before = transaction.savepoint();
  for (const auto& [id, object] : before->objects) {
    if (!has_rows(object->category())) continue;
    const auto is_due = [&contents = object->contents, has_older_readers](const Piece& piece) {
      return !has_older_readers && has_dropped_column(contents, piece);
    };
    rewrite_taken_rows(transaction, id, is_due, rewritten);
  }
  return rewritten;
}

}  // namespace deltaic::store
