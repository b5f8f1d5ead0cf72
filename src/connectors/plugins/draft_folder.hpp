#pragma once

#include <filesystem>

#include "connectors/files/open_file.hpp"

namespace deltaic::connectors {

/// A private temporary folder, for files on their way to an object store. It is locked while it is in use.
class DraftFolder {
 public:
  DraftFolder();
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Removes those that this user's processes left when they were killed.
  static void remove_abandoned();

 private:
  std::filesystem::path path_;
  std::optional<OpenFile> lock_;
};

}  // namespace deltaic::connectors
