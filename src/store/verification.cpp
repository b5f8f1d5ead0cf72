#include "store/verification.hpp"

#include "deltaic/error.hpp"
#include "store/changelog.hpp"
#include "store/commit.hpp"
#include "store/locator.hpp"
#include "store/storage.hpp"

namespace deltaic::store {
namespace {

void verify_blob(const Transaction& transaction, const Blob& blob) {
  transaction.check_interrupt();
  // A blob that is in use remembers which of its pages were sound. A fresh one reads them again.
  if (blob.is_committed()) Blob(transaction.storage().committed_blobs(), blob.ref()).read(0, blob.size());
}

}  // namespace

void verify_object(const Transaction& transaction, const Object& object) {
  const Contents& contents = object.contents;
  for (const BlobPtr& blob : blobs_of(object)) verify_blob(transaction, *blob);
  for (const Change& change : changes_since(transaction, object, contents.history_start)) {
    for (const Piece& piece : change.deleted) verify_blob(transaction, *piece.blob);
  }

  std::atomic<std::uint64_t> rows = 0;
  scan_rows(transaction, object, all_columns(object), {},
            [&](Worker /*worker*/, const Batch& batch) { rows += batch.size(); });
  if (rows != contents.rows) {
    throw StoreError(object.name() + " is damaged: it has " + std::to_string(rows) +
                     " rows, and should have " + std::to_string(contents.rows));
  }

  if (!contents.locator) return;
  Cursor stored(*contents.locator);
  Cursor rebuilt(build_locator(transaction, object));
  stored.seek(0);
  rebuilt.seek(0);
  for (; stored.valid() && rebuilt.valid(); stored.next(), rebuilt.next()) {
    if (compare(stored.entry(), rebuilt.entry()) != 0 || stored.entry().weight != 1) break;
  }
  if (stored.valid() || rebuilt.valid()) {
    throw StoreError(object.name() + " is damaged: its index does not match its rows");
  }
}

}  // namespace deltaic::store
