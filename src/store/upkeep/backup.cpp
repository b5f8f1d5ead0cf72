#include "store/upkeep/backup.hpp"

#include "deltaic/error.hpp"
#include "store/upkeep/committer.hpp"

namespace deltaic::store {
namespace {

namespace fs = std::filesystem;

void copy_blob(const Transaction& reading, const Blob& blob, const fs::path& path, FileSystem& files) {
  constexpr std::uint64_t kCopiedAtOnce = 1 << 20;
  auto file = files.create(path);
  for (std::uint64_t offset = 0; offset < blob.size(); offset += kCopiedAtOnce) {
    reading.check_interrupt();
    const std::uint64_t size = std::min(kCopiedAtOnce, blob.size() - offset);
    file->append({blob.read(offset, size), size});
  }
  blob.check_reads();
  file.reset();
  files.sync_file(path);
}

}  // namespace

Catalog& catalog_to_copy(const Transaction& reading) {
  if (reading.storage().catalog() == nullptr)
    throw StoreError("nothing has been written to the store, so there is nothing to back up");
  return *reading.storage().catalog();
}

CatalogCopy copy_catalog(const Transaction& reading, const fs::path& file,
                         const std::function<void(const Blob&)>& take) {
  catalog_to_copy(reading).copy_to(file);
  BlobSpace& originals = reading.storage().blobs();
  Catalog catalog(file, false,
                  [&](const BlobRef& blob) { return std::make_shared<const Blob>(originals, blob); });
  catalog.verify();
  catalog.renew_identity();
  const auto visit = [&](const Blob& blob) {
    blob.ref().kind == BlobKind::kInline ? static_cast<void>(blob.record()) : take(blob);
  };
  // The copy may be of a later commit than the transaction, so it says itself which blobs it needs.
  auto snapshot = catalog.load(nullptr);
  if (reading.member().shards > 0 && snapshot->sequence != reading.base().sequence) {
    std::atomic<bool> in_doubt = false;
    catalog.go_back(*snapshot, reading.base(), in_doubt);
    catalog.shrink();
    snapshot = catalog.load(nullptr);
  }
  for (const auto& [id, object] : snapshot->objects) {
    for (const BlobPtr& blob : blobs_of(*object)) visit(Blob(originals, blob->ref()));
    const Contents& contents = object->contents;
    catalog.visit_changes(id, contents.history_start.changed_rows, contents.position.changed_rows,
                          [&](const Change& change) {
                            for (const BlobPtr& blob : change.blobs()) visit(*blob);
                            return true;
                          });
  }
  return {std::move(snapshot), catalog.identity()};
}

void complete_copy(const fs::path& folder, std::uint64_t sequence, FileSystem& files) {
  files.sync_folder(folder / kDataFolder);
  files.sync_file(folder / kUnfinishedCatalog);
  files.sync_folder(folder);
  files.rename(folder / kUnfinishedCatalog, folder / kCatalogFile);
  files.sync_folder(folder);
  files.sync_path(folder);
  LockFile(folder / kLockFile).note_commit(sequence);
}

Version back_up(const Transaction& reading, const fs::path& folder, FileSystem& files,
                const std::function<void()>& copy_shards) {
  catalog_to_copy(reading);
  files.create_folder(folder);
  if (!files.list(folder).empty())
    throw StoreError("cannot back up into " + folder.string() +
                     ": it is not empty; name a new or empty folder");
  files.make_private(folder);
  try {
    BlobFolder copies(files, MemoryBudget::unlimited(), folder / kDataFolder, {});
    const CatalogCopy copy = copy_catalog(reading, folder / kUnfinishedCatalog, [&](const Blob& blob) {
      files.create_folder(copies.folder());
      copy_blob(reading, blob, copies.path_of(blob.ref()), files);
    });
    files.create_folder(copies.folder());
    if (copy_shards) copy_shards();
    complete_copy(folder, copy.snapshot->sequence, files);
    return copy.snapshot->version;
  } catch (const Error&) {
    // If the catalog has its name, the copy is whole, and stays.
    std::error_code ignored;
    if (fs::exists(folder / kCatalogFile, ignored)) throw;
    for (const char* name : {kDataFolder, kShardsFolder}) fs::remove_all(folder / name, ignored);
    for (const char* ending : {"-wal", "-shm", "-journal", ""})
      fs::remove((folder / kUnfinishedCatalog).concat(ending), ignored);
    throw;
  }
}

}  // namespace deltaic::store
