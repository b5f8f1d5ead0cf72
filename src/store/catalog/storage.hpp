#pragma once

#include "store/catalog/counters.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::store {

inline constexpr const char* kCatalogFile = "catalog.db";
inline constexpr const char* kLockFile = "lock";
inline constexpr const char* kDataFolder = "data";
inline constexpr const char* kShardsFolder = "shards";

class RowReader;
class Shards;
struct PieceRequest;

/// A store's folder: `catalog.db`, `lock` and `data/`. It must outlive its transactions. Safe from any
/// thread.
class Storage {
 public:
  /// Changes nothing on disk. A folder that holds something other than a store is a `StoreError`.
  Storage(const std::filesystem::path& folder, duckdb::DatabaseInstance& duckdb,
          FileSystem& files = FileSystem::local());

  /// Of the newest commit that is durable or, if the client has the turn, that is staged.
  Journal::Lease lease(const Client& client);

  /// Takes the turn, and the writer's lock for this process. Creates the store if need be.
  void become_writer(const Client& client);
  /// For a client with a timeout. Call it before taking the turn, so that others need not wait behind it.
  void wait_for_other_process(const Client& client);
  void refuse_if_in_doubt() const;
  /// As `LockFile::announce`.
  void announce(const std::string& address) { lock_->announce(address); }

  /// For the writer of a shard: takes its last commit back.
  void go_back();
  /// Gives up the writer's lock. The caller has the turn, and nothing is staged.
  void resign();
  /// Whether the folder still holds what this object has open, in a state that can be written.
  bool is_sound();

  Turns& turns() { return turns_; }
  Journal& journal() { return journal_; }
  /// Null while the store does not exist.
  Catalog* catalog();
  /// The store's own blobs, to which only the writer adds.
  BlobFolder& blobs() { return blobs_; }
  BlobSpace& scratch() { return scratch_; }
  Counters& counters() { return counters_; }
  const std::filesystem::path& folder() const { return folder_; }
  const Project& project() const { return project_; }

  /// Reads a piece that an earlier format wrote. Set it before the first transaction.
  std::function<std::unique_ptr<RowReader>(const Piece&, const Layout&, const PieceRequest&)> read_old_piece;
  /// The same for these two: a head's way to its shards, and which shard this is, if it is one.
  Shards* shards = nullptr;
  Member own_shard;

 private:
  void open_if_present();
  void adopt(std::unique_ptr<Catalog> catalog);
  std::unique_ptr<Catalog> open_catalog(bool create);
  void take_lock(const Client& client);
  void wait_until(const Client& client, const std::function<bool()>& is_free);
  void recover();

  std::filesystem::path folder_;
  Project project_;
  FileSystem& files_;
  Turns turns_;
  /// Held to look for the store, to load it, and to become its writer.
  std::mutex opening_;
  std::atomic<bool> is_open_ = false;

  // Blobs need their folder and the catalog, so whatever holds blobs comes after those.
  std::unique_ptr<MemoryBudget> memory_;
  std::unique_ptr<LockFile> lock_;
  std::unique_ptr<Catalog> catalog_;
  BlobFolder blobs_;
  ScratchFolder scratch_;
  Journal journal_{blobs_};
  Counters counters_{*this};
};

}  // namespace deltaic::store
