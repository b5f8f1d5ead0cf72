#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <memory>

#include "store/upkeep/background_upkeep.hpp"
#include "store/files/blob_folder.hpp"
#include "store/catalog/catalog.hpp"
#include "store/files/lock_file.hpp"
#include "store/files/parquet.hpp"
#include "store/catalog/project.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::store {

inline constexpr const char* kCatalogFile = "catalog.db";
inline constexpr const char* kLockFile = "lock";
inline constexpr const char* kDataFolder = "data";

/// A store's folder: `catalog.db`, `lock` and `data/`. It has one transaction at a time, which it must
/// outlive.
class Storage {
 public:
  /// Changes nothing on disk. A folder that holds something other than a store is a `StoreError`.
  Storage(const std::filesystem::path& folder, bool read_only, duckdb::DatabaseInstance& duckdb,
          FileSystem& files = FileSystem::local());

  /// A transaction on the newest commit.
  std::unique_ptr<Transaction> begin();
  /// Makes the transaction's changes durable, along with a slice of compaction and clean-up, and stores
  /// `refreshes` for `Catalog::refreshes`. Does nothing if there are none. The transaction is then used up.
  void commit(Transaction& transaction, std::vector<RefreshEntry> refreshes = {});
  /// Commits the merges that are running, and removes the garbage that no reader needs. Call it between
  /// transactions.
  void settle();

  /// Takes the writer's lock for good, and creates the store if need be.
  void become_writer();
  bool is_writer() const { return is_writer_; }
  /// Of the newest commit that this object has seen.
  std::uint64_t sequence() const { return snapshot_->sequence; }

  /// Where new blobs go: scratch space, unless this is the writer.
  BlobSpace& blobs();
  BlobFolder& committed_blobs() { return blobs_; }
  const Project& project() const { return project_; }
  /// As `Project::former_home`.
  std::optional<std::filesystem::path> former_home(const std::string& path) {
    return catalog_ ? catalog_->former_home(path) : std::nullopt;
  }
  Parquet& parquet() { return parquet_; }
  /// Null while the store does not exist.
  Catalog* catalog() { return catalog_.get(); }

  /// Safe from any thread.
  void set_interrupted(bool interrupted) { interrupted_ = interrupted; }
  void check_interrupt() const;
  /// Counts the rows that views and sources read, for a show of progress. Safe from any thread.
  std::atomic<std::uint64_t>& rows_read() { return rows_read_; }

 private:
  void open_if_present();
  void create();
  void recover();
  void load_newest();
  void write(Transaction& transaction, std::vector<RefreshEntry> refreshes);
  std::vector<Garbage> collectable_garbage() const;
  void remove_files(const std::vector<Garbage>& collected);

  std::filesystem::path folder_;
  Project project_;
  bool read_only_;
  FileSystem& files_;
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> is_writer_{false};
  std::atomic<std::uint64_t> rows_read_{0};
  /// After a failed sync, nothing can tell what the disk holds.
  bool in_doubt_ = false;

  // Blobs need their folder and the catalog, so whatever holds blobs comes after those.
  std::unique_ptr<MemoryBudget> memory_;
  std::unique_ptr<LockFile> lock_;
  std::unique_ptr<Catalog> catalog_;
  BlobFolder blobs_;
  ScratchFolder scratch_;
  Parquet parquet_;
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<const Snapshot>();
  std::deque<Garbage> garbage_;
  BackgroundUpkeep background_;
  std::future<void> removing_;
};

}  // namespace deltaic::store
