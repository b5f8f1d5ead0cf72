// The SQLite file of a store, and its only commit point.
//
//   head         row 0: sequence, version, next object id, next blob id, objects, refreshes so far,
//                the sum of the checksums of all definitions and states, the format and the epoch;
//                row 1: the identity; row 2, on a shard: what its last commit replaced
//   definitions  by object: what seldom changes
//   states       by object: the rest
//   changes      by object and the changed rows before it: one statement's change
//   blobs        by id: the blob's record (see base/blob.hpp)
//   garbage      by the sequence of the commit that made it
//   refreshes    the newest reports, in a ring
//   counters     how far each sequence may have got (see counters.hpp); row 1: the term
//
// Each row holds a record (see record.hpp), and then the XXH3 of that record, seeded with the row's key.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <set>

#include "store/catalog/object_records.hpp"
#include "store/catalog/project.hpp"
#include "store/catalog/snapshot.hpp"
#include "store/files/sqlite.hpp"

namespace deltaic::store {

/// Everything that one commit writes.
struct Commit {
  SnapshotPtr after;
  std::uint64_t next_blob_id = 0;
  std::vector<std::pair<ObjectId, Change>> changes;
  /// Earlier changes, with the same rows in other blobs.
  std::vector<std::pair<ObjectId, Change>> rewritten_changes;
  std::vector<BlobPtr> new_blobs;
  Garbage garbage;
  std::vector<RefreshEntry> refreshes;
};

/// Returns whether to go on.
using ChangeVisitor = std::function<bool(const Change&)>;

/// Safe from any thread, and no read waits for a commit. A visitor may not call back into it.
class Catalog {
 public:
  /// Throws a `StoreError` if the file is something else, or of a newer format.
  Catalog(const std::filesystem::path& file, bool create, BlobOpener open_blob);

  /// False until `initialize` has returned in some process.
  bool is_initialized();
  void initialize();

  /// Whether its file still has its name.
  bool is_in_place() const { return !file_.is_gone(); }
  /// The newest snapshot. It shares what has not changed with `known`: the last one loaded or committed, or
  /// null.
  SnapshotPtr load(const SnapshotPtr& known);
  std::uint64_t sequence();
  std::uint64_t next_blob_id();
  /// Random bytes, chosen when the store was created.
  std::string identity();
  /// For a copy, whose later versions will not be those of the original. Leaves nothing in the log.
  void renew_identity();
  /// As `Project::former_home`. The original of a copy has the same identity.
  std::optional<std::filesystem::path> former_home(const std::string& path);
  std::deque<Garbage> garbage();
  std::string blob_record(std::uint64_t id);
  bool has_blob(std::uint64_t id);
  /// Oldest first.
  std::vector<RefreshEntry> refreshes();

  /// Visits an object's changes between two counts of changed rows.
  void visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to, const ChangeVisitor& visit);
  void visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                               const ChangeVisitor& visit);

  /// Also removes the earlier garbage that is `collected`. For one thread at a time. Durable when it returns.
  /// Sets `in_doubt` if it fails so that what the disk holds is unknown.
  void commit(const Snapshot& before, const Commit& commit, std::span<const Garbage> collected,
              std::atomic<bool>& in_doubt);
  /// Empty if there is none. Setting them is as `commit` but beside it, and an empty record removes one.
  std::string counter(std::uint64_t id);
  void set_counters(const std::map<std::uint64_t, std::string>& records, std::atomic<bool>& in_doubt);

  // For a store with shards (catalog_epochs.cpp).

  /// The head counts up each time that it opens shards for writing, and they note its count.
  std::uint64_t term();
  /// From then on, this object commits only while that is still the stored one.
  void begin_term(std::uint64_t term, std::atomic<bool>& in_doubt);
  /// A shard as it was before its newest commit. Null if that is no longer the newest, or was a step back.
  SnapshotPtr before_epoch(const Snapshot& newest);
  /// Commits the objects of an earlier snapshot, none of whose blobs has been collected. Load it again then.
  void go_back(const Snapshot& newest, const Snapshot& earlier, std::atomic<bool>& in_doubt);

  /// Blanks the errors of past refreshes, which may quote values, unless they are among `current`.
  void forget_errors(const std::set<std::string>& current);
  /// Writes the file anew, so that nothing which was removed stays in it or in its log.
  void shrink();
  /// Commits no change. A commit that reached the log but never showed is overwritten, and cannot come back.
  void seal_log();
  void copy_to(const std::filesystem::path& file);
  /// Has SQLite check its own structure, and checks the records that belong to no object.
  void verify();

 private:
  static constexpr std::uint64_t kFormat = 2;
  struct Head {
    std::uint64_t sequence = 0;
    Version version = 0;
    ObjectId next_object_id = 1;
    std::uint64_t next_blob_id = 1;
    std::uint64_t objects = 0;
    std::uint64_t refreshes = 0;
    std::uint64_t checksums = 0;
    /// Of the objects; zero in format 1.
    std::uint64_t format = kFormat;
    std::uint64_t epoch = 0;

    void write(Sqlite& sqlite) const;
  };
  /// Of each object's definition and state. A damaged page can show an older record, which is sound by
  /// itself.
  using Checksums = std::map<ObjectId, std::pair<std::uint64_t, std::uint64_t>>;
  /// What goes with the snapshot that was last loaded or committed.
  struct Stored {
    Checksums checksums;
    std::uint64_t sum = 0;
    /// The objects that were fitted to this format and folder, which the next commit writes.
    std::set<ObjectId> adapted;
  };
  class Reader;

  static void write_new_identity(Sqlite& sqlite);
  Head read_head(Sqlite& sqlite) const;
  std::string read_identity(Sqlite& sqlite) const;
  std::optional<std::filesystem::path> find_former_home(Sqlite& sqlite, const std::string& path) const;
  /// Fits a stored object to this format and this folder, and returns whether that changed it.
  bool adapt(Sqlite& sqlite, Object& object, bool is_format_1) const;
  void upgrade_history(Sqlite& sqlite, Object& object) const;
  void scan_changes(Sqlite& sqlite, ObjectId object, std::uint64_t from, const ChangeVisitor& visit) const;
  /// Takes from `known` the objects whose checksums are those of `stored_`.
  SnapshotPtr read_snapshot(Sqlite& sqlite, const Head& head, const Snapshot* known, Stored& stored) const;
  /// These give the new checksums of the objects that they write, with zeros for those that they remove.
  Checksums write(const Snapshot& before, const Commit& commit);
  Checksums write_objects(const Snapshot& before, const Snapshot& after);
  std::uint64_t sum_with(const Checksums& changed) const;
  void check_term();
  void note_replaced(const Snapshot& before, const Snapshot& after);
  void write_durably(std::atomic<bool>& in_doubt, const std::function<void()>& body);
  void remove(const Garbage& garbage);
  void start_checkpoint();
  static std::string with_checksum(std::string_view record, std::uint64_t key);
  /// The record in a row, without its checksum.
  std::string_view checked(std::string_view row, std::uint64_t key) const;
  [[noreturn]] void fail_as_damaged(const std::string& what) const;

  /// Guards the next three.
  std::mutex mutex_;
  Sqlite sqlite_;
  Stored stored_;
  std::uint64_t term_ = 0;
  /// Further connections, for the reads that find the first one busy.
  std::mutex spares_mutex_;
  std::vector<std::unique_ptr<Sqlite>> spares_;
  FileWatch file_;
  BlobOpener open_blob_;
  Project project_;
  /// Last, so that it ends first.
  std::future<void> checkpoint_;
};

}  // namespace deltaic::store
