#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "store/catalog/object.hpp"

namespace deltaic::store {

class Storage;

/// Every object of a store at one moment.
struct Snapshot {
  /// Counts all commits, also those that leave the version as it is.
  std::uint64_t sequence = 0;
  Version version = 0;
  ObjectId next_object_id = 1;
  std::map<ObjectId, ObjectPtr> objects;
};

/// A snapshot with changes of its own, which `Storage::commit` makes durable. To roll back, destroy it.
/// One thread at a time may change it. Others may meanwhile call `get` and `find`.
class Transaction {
 public:
  using Savepoint = std::shared_ptr<const Snapshot>;

  /// Made by `Storage::begin`. The lease keeps other processes from removing what `base` refers to.
  Transaction(Storage& storage, std::shared_ptr<const Snapshot> base, std::shared_ptr<void> lease);

  /// The object as it is now; later changes do not show in it. It must exist.
  ObjectPtr get(ObjectId id) const;
  /// Null if there is none.
  ObjectPtr find(ObjectId id) const;
  /// Looks among the kinds that share their names with `kind`: tables and all views do.
  ObjectPtr find(const Name& name, ObjectKind kind = ObjectKind::kTable) const;
  /// In the order of their creation.
  const std::map<ObjectId, ObjectPtr>& objects() const { return current_->objects; }
  /// The objects that have `id` among their dependencies.
  std::vector<ObjectPtr> readers_of(ObjectId id) const;
  /// Whether a refresh of this view, or of one that it reads, has work to do.
  bool is_stale(const Object& view) const;

  /// Makes the schema too, if need be. A name that is taken is a `QueryError`.
  ObjectId create(Definition definition);
  /// Does not look for readers.
  void drop(ObjectId id);
  /// Drops `old`, and makes its readers depend on `replacement`.
  void replace(ObjectId old, ObjectId replacement);
  void edit_definition(ObjectId id, const std::function<void(Definition&)>& edit);
  void edit_progress(ObjectId id, const std::function<void(Progress&)>& edit);
  void edit_contents(ObjectId id, const std::function<void(Contents&)>& edit);
  /// Keeps the rows and the history if columns are only added at the end or widened without loss, and drops
  /// both otherwise. Readers must be planned again unless columns were only added. Whether they still can be
  /// is checked at the end of the statement.
  /// With `values_fit`, the caller has checked that each new type holds the values of the old one.
  void set_columns(ObjectId id, std::vector<Column> columns, bool values_fit = false);
  /// Leaves no rows and no history, without reading any. Its readers must then be rebuilt.
  void forget_rows(ObjectId id);
  /// Zeroes the fingerprint of each view that depends on `id`.
  void invalidate_readers(ObjectId id);

  /// A few bytes under a key, which commit with the rest, make no version and are in no listing. A note that
  /// was never set is empty.
  std::string note(const std::string& key) const;
  void set_note(const std::string& key, std::string bytes);

  Savepoint savepoint() const;
  void roll_back_to(Savepoint savepoint);
  const Snapshot& base() const { return *base_; }
  bool has_changes() const { return current_ != base_; }

  /// Takes the writer's lock, as every change does. A `ConflictError` if others committed since this began.
  void prepare_to_write();
  /// Where new blobs go. Those made before `prepare_to_write` are scratch, and cannot be committed.
  BlobSpace& blobs() const;
  Storage& storage() const { return storage_; }
  /// Throws `Interrupted` if the user has asked to stop. Cheap, and safe from any thread.
  void check_interrupt() const;

 private:
  void edit_snapshot(const std::function<void(Snapshot&)>& edit);
  void edit_object(ObjectId id, const std::function<void(Object&)>& edit);

  Storage& storage_;
  std::shared_ptr<const Snapshot> base_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> current_;
  std::shared_ptr<void> lease_;
};

}  // namespace deltaic::store
