#pragma once

#include <filesystem>

#include "store/catalog/storage.hpp"

namespace deltaic::store {

/// The catalog's name until a copy is whole. No store opens in a folder that holds it.
inline constexpr const char* kUnfinishedCatalog = "unfinished-backup";

/// A `StoreError` if nothing has been written.
Catalog& catalog_to_copy(const Transaction& reading);

struct CatalogCopy {
  SnapshotPtr snapshot;
  /// It is not the original's.
  std::string identity;
};
/// Copies the catalog to `file`, checks it, and gives `take` each blob in a file that the copy needs.
CatalogCopy copy_catalog(const Transaction& reading, const std::filesystem::path& file,
                         const std::function<void(const Blob&)>& take);
/// Makes a store of a folder with synced files of data, and an unfinished catalog with that last commit.
void complete_copy(const std::filesystem::path& folder, std::uint64_t sequence,
                   FileSystem& files = FileSystem::local());

/// Copies the newest commit, with its history, into a missing or empty folder, and returns its version. It
/// checks what it copies. The folder becomes a store in one step at the end.
/// `reading` keeps another process from removing files meanwhile. A head or a shard is copied as that sees
/// it.
Version back_up(const Transaction& reading, const std::filesystem::path& folder,
                FileSystem& files = FileSystem::local(), const std::function<void()>& copy_shards = {});

}  // namespace deltaic::store
