#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "store/catalog/journal.hpp"
#include "store/catalog/turns.hpp"

namespace deltaic::store {

class Storage;

/// The note in which a head keeps the number of its shards, and then the epoch of each.
inline constexpr const char* kShardsNote = "shards";

/// What a store is among shards.
struct Member {
  /// Zero for a store that stands alone.
  std::size_t shards = 0;
  /// Absent for the head.
  std::optional<std::size_t> shard;

  bool is_head() const { return shards > 0 && !shard; }
};

/// A snapshot with changes of its own, which a `Committer` makes durable. To roll back, destroy it.
/// One thread at a time may change it. Others may meanwhile call `get` and `find`.
class Transaction {
 public:
  using Savepoint = SnapshotPtr;

  /// Starts at `Storage::lease`.
  Transaction(Storage& storage, Client& client);
  Transaction(Storage& storage, Client& client, Journal::Lease lease);

  /// The object as it is now; later changes do not show in it. It must exist.
  ObjectPtr get(ObjectId id) const;
  /// Null if there is none.
  ObjectPtr find(ObjectId id) const;
  /// Looks among the categories that share their names with this one: tables and all views do.
  ObjectPtr find(const Name& name, Category category = Category::kTable) const;
  /// As they are now, in the order of their creation.
  Objects objects() const;
  /// The objects that have `id` among their dependencies.
  std::vector<ObjectPtr> readers_of(ObjectId id) const;
  /// Whether a refresh of this view, or of one that it reads, has work to do.
  bool is_stale(const Object& view) const;
  /// The same for it alone, with its inputs as they are.
  bool is_due(const Object& reader) const;
  /// The client's time when this was first asked, so that all its views see one. Safe from any thread.
  Time now() const;
  Member member() const;

  /// Makes the schema too, if need be. A name that is taken is a `QueryError`.
  ObjectId create(Definition definition);
  /// For a shard: makes or changes an object, to have the id, definition and columns that it has at the head.
  void adopt(const Object& original);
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
  /// No key or index may be on it. The rows stay as they are, and readers are checked at the end of the
  /// statement.
  void drop_column(ObjectId id, std::size_t column);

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
  const Snapshot& base() const { return *lease_.snapshot; }
  const Journal::Lease& lease() const { return lease_; }
  bool has_changes() const { return current_ != lease_.snapshot; }

  /// Adds a line to `deltaic_history()` when it commits.
  void log_refresh(RefreshEntry entry) { refreshes_.push_back(std::move(entry)); }
  /// No savepoint covers those lines, since they also tell of work that has failed.
  std::size_t logged_refreshes() const { return refreshes_.size(); }
  void unlog_refreshes_after(std::size_t count) { refreshes_.resize(count); }
  std::vector<RefreshEntry> take_refreshes() { return std::move(refreshes_); }

  /// Becomes the writer, as every change does. A `ConflictError` if others have committed since its base.
  /// So is a base that needs an upgrade, unless this is to be that. Several threads may call at once.
  void prepare_to_write(bool upgrades = false);
  bool is_writing() const { return is_writing_; }
  /// Whether `prepare_to_write` has failed in that way.
  bool is_outdated() const { return is_outdated_; }
  /// Between statements, and before any change: takes the newest commit as its base, unless that has changed
  /// something that it has looked at.
  void catch_up();

  /// Call before each statement but the first.
  void start_reading();
  /// As `BlobSpace::Reading::check`, for the statement at hand.
  void check_reads() const { reading_.value().check(); }

  /// Where new blobs go. Those made before `prepare_to_write` are scratch, and cannot be committed.
  BlobSpace& blobs() const;
  Storage& storage() const { return storage_; }
  Client& client() const { return client_; }
  /// Cheap, and safe from any thread.
  void check_interrupt() const { client_.check_interrupt(); }

 private:
  void edit_snapshot(const std::function<void(Snapshot&)>& edit);
  void edit_object(ObjectId id, const std::function<void(Object&)>& edit);
  ObjectPtr note_seen(ObjectPtr object) const;

  Storage& storage_;
  Client& client_;
  Journal::Lease lease_;
  std::optional<BlobSpace::Reading> reading_;
  std::atomic<bool> is_writing_ = false;
  std::mutex preparing_;
  bool is_outdated_ = false;
  std::vector<RefreshEntry> refreshes_;

  mutable std::mutex mutex_;
  SnapshotPtr current_;
  /// What it has looked at before it came to write. Zero stands for the definitions.
  mutable std::set<ObjectId> seen_;
  mutable bool has_seen_all_ = false;
  mutable std::optional<Time> now_;
};

}  // namespace deltaic::store
