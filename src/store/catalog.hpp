// The SQLite file of a store, and its only commit point.
//
//   head         row 0: sequence, version, next object id, next blob id, objects, refreshes so far,
//                the sum of the checksums of all definitions and states, and the format; row 1: the identity
//   definitions  by object: what seldom changes
//   states       by object: the rest
//   changes      by object and the changed rows before it: one statement's change
//   blobs        by id: the blob's record (see base/blob.hpp)
//   garbage      by the sequence of the commit that made it
//   refreshes    the newest reports, in a ring
//
// Each row holds a record (see record.hpp), and then the XXH3 of that record, seeded with the row's key.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <set>

#include "store/object_records.hpp"
#include "store/project.hpp"
#include "store/sqlite.hpp"
#include "store/transaction.hpp"

namespace deltaic::store {

/// Safe from any thread. A visitor may not call back into it.
class Catalog {
 public:
  /// Everything that one commit writes.
  struct Commit {
    const Snapshot& before;
    const Snapshot& after;
    std::uint64_t next_blob_id = 0;
    std::vector<std::pair<ObjectId, Change>> changes;
    std::vector<BlobPtr> new_blobs;
    Garbage garbage;
    /// Earlier garbage, to remove now.
    std::vector<Garbage> collected;
    std::vector<RefreshEntry> refreshes;
  };

  /// Throws a `StoreError` if the file is something else, or of a newer format.
  Catalog(const std::filesystem::path& file, bool create, BlobOpener open_blob);

  /// False until `initialize` has returned in some process.
  bool is_initialized();
  void initialize();

  /// The newest snapshot, or null if that has the sequence `known`.
  std::shared_ptr<const Snapshot> load(std::uint64_t known);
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

  /// Visits an object's changes between two counts of changed rows, until the visitor returns false.
  using ChangeVisitor = std::function<bool(const Change&)>;
  void visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to, const ChangeVisitor& visit);
  void visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                               const ChangeVisitor& visit);

  /// For one thread at a time. Durable when it returns. Sets `in_doubt` while a failure would leave unknown
  /// what the disk holds.
  void commit(const Commit& commit, bool& in_doubt);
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
  struct Head;
  /// Of each object's definition and state. A damaged page can show an older record, which is sound by
  /// itself.
  using Checksums = std::map<ObjectId, std::pair<std::uint64_t, std::uint64_t>>;
  Head read_head();
  std::string read_identity();
  std::optional<std::filesystem::path> find_former_home(const std::string& path);
  /// Fits a stored object to this format and this folder. The next commit writes it if that changed it.
  void adapt(Object& object, bool is_format_1);
  void upgrade_history(Object& object);
  void scan_changes(ObjectId object, std::uint64_t from, const ChangeVisitor& visit);
  std::shared_ptr<const Snapshot> read_snapshot(const Head& head);
  void write_durably(const Commit& commit, bool& in_doubt);
  void write(const Commit& commit, Checksums& checksums);
  void write_objects(const Snapshot& before, const Snapshot& after, Checksums& checksums);
  void remove(const Garbage& garbage);
  void start_checkpoint();
  /// The record in a row, without its checksum.
  std::string_view checked(std::string_view row, std::uint64_t key) const;
  [[noreturn]] void fail_as_damaged(const std::string& what) const;

  std::mutex mutex_;
  Sqlite sqlite_;
  BlobOpener open_blob_;
  Project project_;
  std::set<ObjectId> adapted_;
  /// As last loaded or committed.
  Checksums checksums_;
  /// Last, so that it ends first.
  std::future<void> checkpoint_;
};

}  // namespace deltaic::store
