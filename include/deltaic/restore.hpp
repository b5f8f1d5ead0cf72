#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "deltaic/error.hpp"

namespace deltaic {

struct RestoreOptions {
  /// The store's version at one of the backups. Without one, that of the last backup.
  std::optional<std::uint64_t> version;
  /// A store, such as a damaged or an older one, from which all that it has unchanged is taken.
  std::filesystem::path reuse;
  /// For a backup in a folder, which needs no restore otherwise: the number of shards of the new store.
  std::optional<std::size_t> shards;
};

/// Makes a store of what `Store::backup` has put in an object store, and returns its version. The folder must
/// be missing, be empty, or hold a restore that was cut short, which then goes on.
DELTAIC_API std::uint64_t restore(const std::string& uri, const std::filesystem::path& folder,
                                  const RestoreOptions& options = {});

/// Removes all but the last `keep` backups at a place in an object store, with the parts that only those
/// need, and returns how many it removed.
DELTAIC_API std::uint64_t prune_backups(const std::string& uri, std::uint64_t keep);

}  // namespace deltaic
