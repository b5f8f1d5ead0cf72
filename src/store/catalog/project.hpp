// A store's project is the folder that holds it and the files that it works with. A path inside the project
// counts from the store, so the project can be moved or copied as a whole.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "store/catalog/object.hpp"

namespace deltaic::store {

class Project {
 public:
  explicit Project(const std::filesystem::path& store);

  /// The store's folder: absolute, and without links.
  const std::filesystem::path& home() const { return home_; }

  /// The form in which to keep an absolute path: relative to the store if it is in the project. That reaches
  /// up to the folder which the store and the working directory share, unless this is the root.
  std::string stored(const std::string& path) const;
  /// The absolute path that such a form stands for now.
  std::string resolve(const std::string& stored) const;

  /// For a source or sink that is being defined.
  Connector connector(const std::string& uri) const;
  enum class Use : std::uint8_t { kReads, kWillWrite, kHasWritten };
  using StoreTest = std::function<bool(const std::filesystem::path&)>;
  /// Points a stored source or sink to where its place is now, and returns whether that changed anything. A
  /// sink of a copy keeps the original's `home` unless it has a place of its own to write. `is_twin` tells
  /// whether another store has the identity of this one.
  bool relocate(Connector& connector, Use use, const StoreTest& is_twin) const;

  /// Format 1 has absolute paths, and no note of where the store was. This finds that folder, if such a path
  /// shows that the project has been moved or copied since. `is_original` is asked about other stores.
  std::optional<std::filesystem::path> former_home(const std::string& path,
                                                   const StoreTest& is_original) const;

 private:
  std::filesystem::path home_;
};

/// What is left of a path or glob before its first wildcard: a file or a folder.
std::filesystem::path without_wildcards(const std::filesystem::path& pattern);

}  // namespace deltaic::store
