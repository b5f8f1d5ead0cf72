#include "streams/sources/outlived_rows.hpp"

#include "deltaic/error.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/table_scan.hpp"
#include "views/irreplaceable.hpp"

namespace deltaic::streams {

OutlivedRows::OutlivedRows(const store::Transaction& transaction, store::ObjectId mirror)
    : mirror_(transaction.get(mirror)), difference_(transaction.blobs(), mirror_->definition->types()) {
  store::scan_rows(
      transaction, *mirror_, store::all_columns(*mirror_), {},
      [&](Worker worker, const Batch& batch) { add_old(worker, {batch.rows, delete_weights()}); });
}

void OutlivedRows::add_old(Worker worker, const Batch& batch) {
  const store::Timeline& timeline = mirror_->contents.timeline;
  const std::vector<store::Time> times = store::read_times(batch.rows.data[timeline.outlived_column]);
  const auto is_old = [&](std::size_t row) {
    return times[row] != store::kNoTime && times[row] <= timeline.outlived;
  };
  send_rows_if(worker, batch, is_old, [&](Worker own, const Batch& old) { difference_.add(own, old); });
}

void OutlivedRows::finish(const Consumer& consume) {
  store::SortedRows rows = difference_.finish();
  while (const auto batch = rows.next()) {
    std::vector<Weight> missing(batch->size());
    std::transform(batch->weights, batch->weights + batch->size(), missing.begin(), std::negate());
    send_rows_if(
        0, {batch->rows, missing.data()}, [&](std::size_t row) { return missing[row] > 0; }, consume);
  }
}

void note_expiry(store::Transaction& transaction, store::ObjectId mirror, const TransferHead& head) {
  const store::ObjectPtr before = transaction.get(mirror);
  const std::vector<store::Column>& columns = before->definition->columns;
  if (const auto why = views::why_irreplaceable(transaction, *before);
      why && head.sort != TransferHead::Sort::kChanges) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (i < head.columns.size() && head.columns[i].name == columns[i].name &&
          store::values_fit(transaction, *before, i, head.columns[i].type))
        continue;
      throw ConflictError("its original no longer has the column " + columns[i].name + " " +
                          columns[i].type.ToString() + ", and " + *why + "; " + views::how_to_drop(*before));
    }
  }
  if (!head.expired_by || before->contents.rows == 0 ||
      head.latest_expired <= before->contents.timeline.outlived)
    return;
  transaction.edit_contents(mirror, [&](store::Contents& contents) {
    contents.timeline.outlived = head.latest_expired;
    contents.timeline.outlived_column = *head.expired_by;
  });
}

}  // namespace deltaic::streams
