#include "store/rows/key_check.hpp"

#include "deltaic/error.hpp"
#include "store/rows/locator.hpp"

namespace deltaic::store {
namespace {

class KeyChecker {
 public:
  KeyChecker(const Transaction& transaction, const Object& object, const NewKeys& keys)
      : object_(object), keys_(keys), format_(*object.definition), skipped_(transaction.blobs()) {
    result_.greatest_key = keys.greatest_stored_key;
  }

  void check_range(Worker worker, HashRange range) {
    Cursor added(keys_.added);
    Cursor stored(keys_.stored);
    stored.expect(keys_.added);
    std::string_view greatest;
    // The entry of the first row with the key that the walk has reached.
    Entry holder;
    for (added.seek(range.first); added.valid() && added.entry().hash <= range.last; added.next()) {
      const Entry& entry = added.entry();
      const std::string_view key = format_.key_of(entry.bytes);
      if (entry.hash == holder.hash && holder.bytes.starts_with(key)) {
        resolve(worker, holder, entry);
        continue;
      }
      holder = entry;
      if (compare_bytes(key, keys_.greatest_stored_key) > 0) {
        if (compare_bytes(key, greatest) > 0) greatest = key;
        continue;
      }
      stored.seek_key(entry.hash, key);
      if (!stored.valid()) continue;
      holder = stored.entry();
      resolve(worker, holder, entry);
    }
    const std::lock_guard lock(mutex_);
    if (compare_bytes(greatest, result_.greatest_key) > 0) result_.greatest_key = greatest;
  }

  KeyCheck finish() {
    result_.skipped_entries = skipped_.finish();
    return std::move(result_);
  }

 private:
  void resolve(Worker worker, const Entry& holder, const Entry& entry) {
    const std::string_view row = format_.row_of(entry.bytes);
    if (!keys_.skip_repeats || !holder.bytes.starts_with(row)) {
      throw ConflictError(object_.name() + ": duplicate key " + format_.describe(row) +
                          (keys_.skip_repeats ? ", with other values" : ""));
    }
    skipped_.add(worker, {entry.hash, entry.bytes, -1});
    const std::lock_guard lock(mutex_);
    result_.skipped_ids.insert(row_id_of(entry, row.size()));
  }

  const Object& object_;
  const NewKeys& keys_;
  RowFormat format_;
  Sorter skipped_;
  std::mutex mutex_;
  KeyCheck result_;
};

}  // namespace

KeyCheck check_keys(const Transaction& transaction, const Object& object, const NewKeys& keys) {
  KeyChecker checker(transaction, object, keys);
  const std::size_t parts = hash_ranges_for(keys.added.stored_entries());
  parallel_for(parts, parts > 1, [&](Worker worker, std::size_t part) {
    transaction.check_interrupt();
    checker.check_range(worker, HashRange::part(part, parts));
  });
  return checker.finish();
}

}  // namespace deltaic::store
