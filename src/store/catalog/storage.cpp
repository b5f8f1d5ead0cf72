#include "store/catalog/storage.hpp"

#include <unordered_set>

#include "deltaic/error.hpp"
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

Storage::Storage(const fs::path& folder, duckdb::DatabaseInstance& duckdb, FileSystem& files)
    : folder_(fs::absolute(folder.empty() ? "." : folder)),
      project_(folder_),
      files_(files),
      memory_(std::make_unique<SharedMemoryLimit>(duckdb)),
      blobs_(files, *memory_, folder_ / kDataFolder,
             [this](std::uint64_t id) { return catalog_->blob_record(id); }),
      scratch_(*memory_) {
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
}

Catalog* Storage::catalog() { return is_open_ ? catalog_.get() : nullptr; }

std::unique_ptr<Catalog> Storage::open_catalog(bool create) {
  return std::make_unique<Catalog>(folder_ / kCatalogFile, create,
                                   [this](const BlobRef& blob) { return blobs_.open(blob); });
}

void Storage::open_if_present() {
  std::error_code error;
  if (catalog_ || !fs::exists(folder_ / kCatalogFile, error)) return;
  if (auto catalog = open_catalog(false); catalog->is_initialized()) adopt(std::move(catalog));
}

void Storage::adopt(std::unique_ptr<Catalog> catalog) {
  if (!lock_) lock_ = std::make_unique<LockFile>(folder_ / kLockFile);
  blobs_.hold_folder();
  catalog_ = std::move(catalog);
  journal_.attach(*catalog_, *lock_);
  is_open_ = true;
}

Journal::Lease Storage::lease(const Client& client) {
  if (journal_.is_writer()) return journal_.lease(turns_.is_held_by(client));
  const std::lock_guard lock(opening_);
  if (journal_.is_writer()) return journal_.lease(false);
  open_if_present();
  // The writer may not have seen a lease of what is loaded, so that of the commit before stays too.
  const Journal::Lease earlier = journal_.lease(false);
  if (catalog_) journal_.load_newest();
  return {journal_.lease(false).snapshot, nullptr, earlier.hold};
}

void Storage::become_writer(const Client& client) {
  if (client.is_read_only)
    throw StoreError("the store " + folder_.string() + " was opened read-only" +
                     (client.is_in_transaction ? ", or the transaction is" : ""));
  if (!turns_.is_held_by(client)) {
    turns_.take(client);
    journal_.drain();
  }
  refuse_if_in_doubt();
  if (journal_.is_writer()) {
    lock_->check();
  } else {
    take_lock(client);
    const std::lock_guard lock(opening_);
    try {
      recover();
    } catch (...) {
      lock_->unlock_for_writing();
      throw;
    }
  }
  *client.has_written = true;
}

void Storage::refuse_if_in_doubt() const {
  if (!journal_.is_in_doubt()) return;
  throw StoreError("a write to " + folder_.string() +
                   " could not be made durable; close the store and open it again before writing");
}

void Storage::take_lock(const Client& client) {
  {
    const std::lock_guard lock(opening_);
    open_if_present();
    if (!lock_) {
      files_.create_folder(folder_);
      files_.make_private(folder_);
      lock_ = std::make_unique<LockFile>(folder_ / kLockFile);
    }
  }
  wait_until(client, [&] { return lock_->lock_for_writing(); });
}

void Storage::wait_for_other_process(const Client& client) {
  if (journal_.is_writer() || !client.timeout || client.is_read_only) return;
  {
    const std::lock_guard lock(opening_);
    open_if_present();
    if (!lock_) return;
  }
  wait_until(client, [&] { return !lock_->has_other_writer(); });
}

void Storage::wait_until(const Client& client, const std::function<bool()>& is_free) {
  const auto start = std::chrono::steady_clock::now();
  while (!is_free()) {
    if (!client.timeout || std::chrono::steady_clock::now() - start >= *client.timeout) {
      throw StoreError("the store " + folder_.string() + " is being written by " + lock_->writer() +
                       (client.timeout ? ", and the wait for it has timed out" : "") +
                       "; it can only be read until that writer closes it");
    }
    client.check_stop ? client.check_stop() : client.check_interrupt();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Storage::recover() {
  open_if_present();
  files_.create_folder(blobs_.folder());
  blobs_.hold_folder();
  if (!catalog_) {
    check_is_vacant(folder_, files_);
    auto created = open_catalog(true);
    created->initialize();
    adopt(std::move(created));
  }
  // The last writer may have stopped between any write and its sync, so what is seen here must first be made
  // durable. SQLite does sync the folder of a new log, but ignores a failure.
  files_.sync_folder(folder_);
  const fs::path log = (folder_ / kCatalogFile).concat("-wal");
  if (std::error_code absent; fs::file_size(log, absent) > 0 && !absent) {
    files_.write_again(log);
    catalog_->seal_log();
  }
  journal_.load_newest();
  const SnapshotPtr snapshot = journal_.lease(false).snapshot;
  if (snapshot->sequence == 0) files_.sync_path(folder_);
  blobs_.set_next_id(catalog_->next_blob_id());
  // A file that an object uses stays even if damage hides its record.
  std::unordered_set<std::uint64_t> used;
  for (const auto& [id, object] : snapshot->objects) {
    for (const BlobPtr& blob : blobs_of(*object)) used.insert(blob->ref().id);
  }
  blobs_.remove_orphans([&](std::uint64_t id) { return used.contains(id) || catalog_->has_blob(id); });
  journal_.set_writer(true);
}

void Storage::go_back() {
  const std::lock_guard lock(opening_);
  const SnapshotPtr newest = journal_.lease(false).snapshot;
  catalog_->go_back(*newest, *catalog_->before_epoch(*newest), journal_.doubt());
  journal_.set_writer(false);
  recover();
}

void Storage::resign() {
  const auto counting = counters_.put_back(journal_.lease(false).snapshot->objects);
  const std::lock_guard lock(opening_);
  journal_.set_writer(false);
  lock_->unlock_for_writing();
}

bool Storage::is_sound() {
  const std::lock_guard lock(opening_);
  return !journal_.is_in_doubt() && (!catalog_ || (catalog_->is_in_place() && lock_->is_in_place()));
}

}  // namespace deltaic::store
