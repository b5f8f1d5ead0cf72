#include "store/upkeep/backup.hpp"

#include "deltaic/error.hpp"
#include "store/upkeep/committer.hpp"

namespace deltaic::store {
namespace {

namespace fs = std::filesystem;

/// The catalog's name until the copy is whole. No store opens in a folder that holds it.
constexpr const char* kUnfinishedCatalog = "unfinished-backup";
constexpr std::uint64_t kCopiedAtOnce = 1 << 20;

class Backup {
 public:
  Backup(const Transaction& reading, fs::path folder, FileSystem& files)
      : reading_(reading),
        folder_(std::move(folder)),
        files_(files),
        copies_(files, MemoryBudget::unlimited(), folder_ / kDataFolder, {}) {}

  Version run() {
    reading_.storage().catalog()->copy_to(folder_ / kUnfinishedCatalog);
    files_.create_folder(copies_.folder());
    const auto snapshot = copy_blobs();
    files_.sync_folder(copies_.folder());
    files_.sync_file(folder_ / kUnfinishedCatalog);
    files_.sync_folder(folder_);
    files_.rename(folder_ / kUnfinishedCatalog, folder_ / kCatalogFile);
    files_.sync_folder(folder_);
    files_.sync_path(folder_);
    LockFile(folder_ / kLockFile).note_commit(snapshot->sequence);
    return snapshot->version;
  }

 private:
  /// The copy may be of a later commit than the transaction, so it says itself which blobs it needs.
  std::shared_ptr<const Snapshot> copy_blobs() {
    BlobSpace& originals = reading_.storage().blobs();
    Catalog catalog(folder_ / kUnfinishedCatalog, false,
                    [&](const BlobRef& blob) { return std::make_shared<const Blob>(originals, blob); });
    catalog.verify();
    catalog.renew_identity();
    auto snapshot = catalog.load(nullptr);
    for (const auto& [id, object] : snapshot->objects) {
      for (const BlobPtr& blob : blobs_of(*object)) copy(Blob(originals, blob->ref()));
      const Contents& contents = object->contents;
      catalog.visit_changes(id, contents.history_start.changed_rows, contents.position.changed_rows,
                            [&](const Change& change) {
                              for (const BlobPtr& blob : change.blobs()) copy(*blob);
                              return true;
                            });
    }
    return snapshot;
  }

  void copy(const Blob& blob) {
    if (blob.ref().kind == BlobKind::kInline) return static_cast<void>(blob.record());
    const fs::path path = copies_.path_of(blob.ref());
    auto file = files_.create(path);
    for (std::uint64_t offset = 0; offset < blob.size(); offset += kCopiedAtOnce) {
      reading_.check_interrupt();
      const std::uint64_t size = std::min(kCopiedAtOnce, blob.size() - offset);
      file->append({blob.read(offset, size), size});
    }
    blob.check_reads();
    file.reset();
    files_.sync_file(path);
  }

  const Transaction& reading_;
  fs::path folder_;
  FileSystem& files_;
  BlobFolder copies_;
};

}  // namespace

Version back_up(const Transaction& reading, const fs::path& folder, FileSystem& files) {
  if (reading.storage().catalog() == nullptr)
    throw StoreError("nothing has been written to the store, so there is nothing to back up");
  files.create_folder(folder);
  if (!files.list(folder).empty())
    throw StoreError("cannot back up into " + folder.string() +
                     ": it is not empty; name a new or empty folder");
  files.make_private(folder);
  try {
    return Backup(reading, folder, files).run();
  } catch (const Error&) {
    // If the catalog has its name, the copy is whole, and stays.
    std::error_code ignored;
    if (fs::exists(folder / kCatalogFile, ignored)) throw;
    fs::remove_all(folder / kDataFolder, ignored);
    for (const char* ending : {"-wal", "-shm", "-journal", ""})
      fs::remove((folder / kUnfinishedCatalog).concat(ending), ignored);
    throw;
  }
}

}  // namespace deltaic::store
