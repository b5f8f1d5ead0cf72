#include "store/catalog/storage.hpp"

#include <unordered_set>

#include "base/sizes.hpp"
#include "deltaic/error.hpp"
#include "store/upkeep/committer.hpp"
#include "store/files/shared_memory_limit.hpp"

namespace deltaic::store {
namespace {

namespace fs = std::filesystem;

/// Throws unless a store may be made here: nothing is there but, perhaps, the start of one.
void check_is_vacant(const fs::path& folder, FileSystem& files) {
  std::error_code error;
  const fs::file_status status = fs::status(folder, error);
  if (status.type() == fs::file_type::not_found) return;
  if (error) throw StoreError("cannot open " + folder.string() + ": " + error.message());
  if (!fs::is_directory(status)) throw StoreError(folder.string() + " is a file, and a store is a folder");
  for (const std::string& name : files.list(folder)) {
    if (name == kLockFile || name.starts_with(kCatalogFile)) continue;
    if (name == kDataFolder && fs::is_empty(folder / name, error)) continue;
    throw StoreError(folder.string() + " is not a Deltaic store: it holds " + name + " but no usable " +
                     kCatalogFile + "; name a store, or a new or empty folder");
  }
}

}  // namespace

Storage::Storage(const fs::path& folder, bool read_only, duckdb::DatabaseInstance& duckdb, FileSystem& files)
    : folder_(fs::absolute(folder.empty() ? "." : folder)),
      project_(folder_),
      read_only_(read_only),
      files_(files),
      memory_(std::make_unique<SharedMemoryLimit>(duckdb)),
      blobs_(files, *memory_, folder_ / kDataFolder,
             [this](std::uint64_t id) { return catalog_->blob_record(id); }),
      scratch_(*memory_),
      parquet_(duckdb) {
  const std::uint64_t noted = LockFile::noted_commit(folder_ / kLockFile);
  open_if_present();
  if (const std::uint64_t found = catalog_ ? catalog_->sequence() : 0; found < noted) {
    throw StoreError((folder_ / kCatalogFile).string() + " or its log is damaged or missing: it holds " +
                     std::to_string(found) + " of " + std::to_string(noted) +
                     " commits; restore the store from a backup, or remove " +
                     (folder_ / kLockFile).string() + " to go on with what is left");
  }
  if (catalog_) return;
  try {
    check_is_vacant(folder_, files_);
  } catch (const StoreError&) {
    // Another process may have made the store, and written to it, in between.
    open_if_present();
    if (!catalog_) throw;
  }
  if (read_only && !catalog_) throw StoreError("there is no store in " + folder_.string());
}

void Storage::open_if_present() {
  std::error_code error;
  if (catalog_ || !fs::exists(folder_ / kCatalogFile, error)) return;
  auto catalog = std::make_unique<Catalog>(folder_ / kCatalogFile, false,
                                           [this](const BlobRef& blob) { return blobs_.open(blob); });
  if (!catalog->is_initialized()) return;
  if (!lock_) lock_ = std::make_unique<LockFile>(folder_ / kLockFile);
  catalog_ = std::move(catalog);
}

std::unique_ptr<Transaction> Storage::begin() {
  std::shared_ptr<void> lease;
  blobs_.start_epoch();
  open_if_present();
  if (catalog_ && !is_writer_) {
    const std::uint64_t leased = sequence();
    lock_->begin_lease(leased);
    lease = std::shared_ptr<LockFile>(lock_.get(), [leased](LockFile* lock) { lock->end_lease(leased); });
    load_newest();
  }
  return std::make_unique<Transaction>(*this, snapshot_, std::move(lease));
}

void Storage::load_newest() {
  if (auto newest = catalog_->load(sequence())) snapshot_ = std::move(newest);
}

void Storage::become_writer() {
  if (in_doubt_) {
    throw StoreError("a write to " + folder_.string() +
                     " could not be made durable; close the store and open it again before writing");
  }
  if (is_writer_) return lock_->check();
  if (read_only_) throw StoreError("the store " + folder_.string() + " was opened read-only");
  open_if_present();
  if (!lock_) {
    files_.create_folder(folder_);
    files_.make_private(folder_);
    lock_ = std::make_unique<LockFile>(folder_ / kLockFile);
  }
  lock_->lock_for_writing();
  open_if_present();
  files_.create_folder(blobs_.folder());
  if (!catalog_) create();
  recover();
  is_writer_ = true;
}

void Storage::recover() {
  // The last writer may have stopped between any write and its sync, so what is seen here must first be made
  // durable. SQLite does sync the folder of a new log, but ignores a failure.
  files_.sync_folder(folder_);
  const fs::path log = (folder_ / kCatalogFile).concat("-wal");
  if (std::error_code absent; fs::file_size(log, absent) > 0 && !absent) {
    files_.write_again(log);
    catalog_->seal_log();
  }
  load_newest();
  if (sequence() == 0) files_.sync_path(folder_);
  blobs_.set_next_id(catalog_->next_blob_id());
  garbage_ = catalog_->garbage();
  // A file that an object uses stays even if damage hides its record.
  std::unordered_set<std::uint64_t> used;
  for (const auto& [id, object] : snapshot_->objects) {
    for (const BlobPtr& blob : blobs_of(*object)) used.insert(blob->ref().id);
  }
  blobs_.remove_orphans([&](std::uint64_t id) { return used.contains(id) || catalog_->has_blob(id); });
}

void Storage::create() {
  check_is_vacant(folder_, files_);
  auto catalog = std::make_unique<Catalog>(folder_ / kCatalogFile, true,
                                           [this](const BlobRef& blob) { return blobs_.open(blob); });
  catalog->initialize();

  catalog_ = std::move(catalog);
}

BlobSpace& Storage::blobs() {
  if (is_writer_) return blobs_;
  return scratch_;
}

void Storage::check_interrupt() const {
  if (interrupted_) throw Interrupted("interrupted");
}

void Storage::commit(Transaction& transaction, std::vector<RefreshEntry> refreshes) {
  if (transaction.has_changes()) write(transaction, std::move(refreshes));
}

void Storage::settle() {
  if (!is_writer_ || in_doubt_) return;
  while (background_.wait()) write(*begin(), {});
  if (!collectable_garbage().empty()) write(*begin(), {});
  if (removing_.valid()) removing_.get();
}

void Storage::write(Transaction& transaction, std::vector<RefreshEntry> refreshes) {
  transaction.prepare_to_write();
  auto after = std::make_shared<Snapshot>(*transaction.savepoint());
  Catalog::Commit commit{.before = *snapshot_, .after = *after, .refreshes = std::move(refreshes)};
  prepare_commit(*this, background_, *after, commit);
  commit.collected = collectable_garbage();
  commit.next_blob_id = blobs_.next_id();
  check_interrupt();
  blobs_.check_reads();

  in_doubt_ = true;
  blobs_.make_durable(commit.new_blobs);
  in_doubt_ = false;

  try {
    catalog_->commit(commit, in_doubt_);
  } catch (...) {
    // If the commit did reach the disk, it needs its files. If not, the next writer removes them.
    if (in_doubt_) std::ranges::for_each(commit.new_blobs, &Blob::mark_committed);
    throw;
  }

  for (const BlobPtr& blob : commit.new_blobs) {
    blob->mark_committed();
    blobs_.remember(blob);
  }
  garbage_.erase(garbage_.begin(), garbage_.begin() + std::ssize(commit.collected));
  if (!commit.garbage.empty()) garbage_.push_back(std::move(commit.garbage));
  snapshot_ = std::move(after);
  lock_->note_commit(sequence());
  background_.start_deferred();
  remove_files(commit.collected);
}

std::vector<Garbage> Storage::collectable_garbage() const {
  std::vector<Garbage> collectable;
  if (garbage_.empty()) return collectable;
  const std::uint64_t oldest_lease = lock_->oldest_lease(sequence());
  for (const Garbage& garbage : garbage_) {
    if (garbage.sequence > oldest_lease) break;
    collectable.push_back(garbage);
  }
  return collectable;
}

void Storage::remove_files(const std::vector<Garbage>& collected) {
  std::vector<fs::path> paths;
  std::uint64_t bytes = 0;
  for (const Garbage& garbage : collected) {
    for (const BlobRef& blob : garbage.blobs) {
      if (blob.kind == BlobKind::kInline) continue;
      paths.push_back(blobs_.path_of(blob));
      bytes += blob.size;
    }
  }
  const auto remove = [&files = files_, paths = std::move(paths)] {
    for (const fs::path& path : paths) {
      try {
        files.remove(path);
      } catch (const StoreError&) {
        // The commit stands, and the next writer removes the file as an orphan.
        continue;
      }
    }
  };
  if (bytes <= sizes().bytes_removed_in_commit) return remove();
  if (removing_.valid()) removing_.get();
  removing_ = std::async(std::launch::async | std::launch::deferred, remove);
}

}  // namespace deltaic::store
