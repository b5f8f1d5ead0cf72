// The commits of one process, on their way to the catalog.
//
// A writer *stages* its commit and gives up its turn, and the next writer builds on what is staged. Whoever
// then waits for a commit writes all that are staged in one SQLite transaction, so they share its sync.
// Readers get only the snapshot that is durable.
#pragma once

#include <condition_variable>

#include "store/catalog/catalog.hpp"
#include "store/files/blob_folder.hpp"
#include "store/files/lock_file.hpp"

namespace deltaic::store {

/// Safe from any thread.
class Journal {
  struct Staged;

 public:
  /// Stands for a staged commit. Null stands for one that is durable.
  using Ticket = std::shared_ptr<Staged>;

  /// A snapshot, whose blobs and changes stay while `hold` lives.
  struct Lease {
    SnapshotPtr snapshot;
    Ticket ticket;
    std::shared_ptr<void> hold;
  };

  explicit Journal(BlobFolder& blobs) : blobs_(blobs) {}

  /// Once the store exists.
  void attach(Catalog& catalog, LockFile& lock);
  /// For a process that is not the writer: takes up what others have committed.
  void load_newest();
  /// No commit may be staged. Others' garbage is kept for our leases only while we are not the writer.
  void set_writer(bool is_writer);
  bool is_writer() const { return is_writer_; }
  /// After a failed sync, nothing can tell what the disk holds.
  bool is_in_doubt() const { return is_in_doubt_; }
  std::atomic<bool>& doubt() { return is_in_doubt_; }

  /// Of the durable snapshot or, for whoever has the turn, the staged one.
  Lease lease(bool staged);
  /// Whether the lease is of the staged snapshot. If its commit has failed, this throws that error.
  bool is_newest(const Lease& lease);

  /// Syncs the commit's files, and makes it the staged snapshot in place of `base`.
  Ticket stage(const Lease& base, Commit commit);
  /// Returns once the commit is durable. If that fails, so do the ones that were staged with it or on it.
  void await(const Ticket& ticket);
  /// Waits until nothing is staged.
  void drain();

  /// Whether any reader, in any process, still has a snapshot from before the newest.
  bool has_older_readers();

  /// If there is garbage that no reader needs, the next commit removes it, however little it is.
  bool hasten_collection();
  /// Waits for the files of collected garbage to be gone.
  void finish_removing();

  /// As the catalog's, with the changes that are staged.
  void visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to, const ChangeVisitor& visit);
  void visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                               const ChangeVisitor& visit);

 private:
  struct Staged {
    Commit commit;
    bool is_over = false;
    std::exception_ptr failure;
  };
  struct Holders {
    std::size_t count = 0;
    bool is_in_lock_file = false;
  };

  void end_lease(std::uint64_t sequence);
  void wait_until_over(const Ticket& ticket, std::unique_lock<std::mutex>& lock);
  void write_staged(std::unique_lock<std::mutex>& lock);
  void fail_staged(const std::exception_ptr& failure);
  std::vector<Change> staged_changes(ObjectId object, std::uint64_t from, std::uint64_t to);
  std::uint64_t oldest_own_lease() const;
  std::vector<Garbage> collectable_garbage();
  void remove_files(const std::vector<Garbage>& collected);

  BlobFolder& blobs_;
  Catalog* catalog_ = nullptr;
  LockFile* lock_file_ = nullptr;
  std::atomic<bool> is_writer_ = false;
  std::atomic<bool> is_in_doubt_ = false;

  std::mutex mutex_;
  std::condition_variable written_;
  bool is_writing_ = false;
  SnapshotPtr durable_ = std::make_shared<const Snapshot>();
  std::vector<Ticket> staged_;
  std::map<std::uint64_t, Holders> leases_;
  std::deque<Garbage> garbage_;
  bool collects_next_ = false;
  std::future<void> removing_;
};

}  // namespace deltaic::store
